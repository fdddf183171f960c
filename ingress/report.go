package ingress

import (
	"net/http"
	"time"

	"github.com/rs/zerolog"
	"github.com/valyala/fasthttp"

	"github.com/bridge/bridge/senders"
)

// Report tells an observer what became of one request.
type Report struct {
	// Source and Endpoint are zero if no source has the request's path.
	Source   string
	Endpoint *senders.Endpoint
	Status   int
	Result   Result
	// Reason says why the request was refused or quarantined, if it was.
	Reason   string
	Arrived  time.Time
	Duration time.Duration
	// Request is nil if the body was not read. Its header is valid only during
	// the call; its body may be kept but not changed.
	Request *senders.Request
}

func (s *Server) report(ctx *fasthttp.RequestCtx, x *exchange, a answer) {
	reason := a.message
	if a.cause != nil {
		reason = a.cause.Error()
	}
	if s.opts.Observe != nil {
		s.opts.Observe(Report{
			Source: x.source, Endpoint: x.endpoint, Status: a.status, Result: a.result, Reason: reason,
			Arrived: x.arrived, Duration: time.Since(x.arrived), Request: x.request,
		})
	}

	level, message := zerolog.DebugLevel, "request accepted"
	switch {
	case a.status >= http.StatusInternalServerError:
		level, message = zerolog.ErrorLevel, "request failed"
	case a.status >= http.StatusBadRequest:
		level, message = zerolog.WarnLevel, "request refused"
	case reason != "":
		level, message = zerolog.WarnLevel, "request quarantined"
	}
	// The path stays out of the log: for some senders it is the secret.
	if entry := s.log.WithLevel(level); entry.Enabled() {
		entry.Str("source", x.source).Int("status", a.status).Str("result", string(a.result)).
			Str("reason", reason).Stringer("remote", ctx.RemoteIP()).Msg(message)
	}
}

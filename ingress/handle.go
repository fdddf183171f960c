package ingress

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders"
)

// lingerTime is how long a refused sender may go on uploading.
const lingerTime = 2 * time.Second

// exchange is what is known of a request so far.
type exchange struct {
	arrived  time.Time
	endpoint *senders.Endpoint
	source   string
	request  *senders.Request // set once the body has been read
}

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	x := exchange{arrived: time.Now()}
	a := s.receive(ctx, &x)
	a.write(&ctx.Response)
	s.report(ctx, &x, a)
	if length := ctx.Request.Header.ContentLength(); x.request == nil && (length > 0 || length == chunked) {
		linger(ctx)
	}
}

func (s *Server) receive(ctx *fasthttp.RequestCtx, x *exchange) (a answer) {
	defer func() {
		if cause := recover(); cause != nil {
			a = failed("internal error; try again", fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	if x.endpoint = s.route(ctx); x.endpoint == nil {
		return notFound
	}
	x.source = x.endpoint.Sources()[0].Name()

	upload := upload{budget: &s.uploads, conn: ctx.Conn(), patience: s.limits.upload}
	defer upload.release()
	body, refusal := readBody(&ctx.Request, x.endpoint.MaxBody(), &upload)
	if refusal != nil {
		return *refusal
	}
	x.request = &senders.Request{
		Method:     string(ctx.Method()),
		Query:      string(ctx.URI().QueryString()),
		Header:     header{&ctx.Request.Header},
		Body:       body,
		ReceivedAt: x.arrived,
	}

	defer s.inFlight.Add(-1)
	if s.inFlight.Add(1) > s.limits.inFlight {
		return busy
	}
	// The request's own context ends when a shutdown begins, which must drain it.
	verdict := x.endpoint.Check(context.Background(), *x.request)
	x.source = verdict.Source
	switch {
	case verdict.Refusal != senders.Accepted:
		return refused(&verdict)
	case verdict.Reply != nil:
		return answer{status: verdict.Reply.Status, result: Handshake, reply: verdict.Reply}
	}
	a, err := s.keep(&verdict)
	if err != nil {
		return failed("temporary storage failure; try again", err)
	}
	if a.status == http.StatusOK {
		a.reply = verdict.Ack
	}
	return a
}

// keep stores a verified request's events and quarantines the rest. In a
// request with both the events decide the answer, since a retry could not help.
func (s *Server) keep(v *senders.Verdict) (answer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), s.limits.store)
	defer cancel()
	receipts, err := s.opts.Store.AppendAll(ctx, v.Events)
	if err != nil {
		return answer{}, err
	}
	a, aside := answer{status: http.StatusOK, result: Duplicate}, v.Quarantine
	if len(aside) > 0 {
		a.message = aside[0].Detail
	}
	conflicts := 0
	for i, receipt := range receipts {
		switch {
		case receipt.Outcome == event.Stored:
			a.result = Received
		case receipt.Outcome == event.Conflicting && v.OnConflict != senders.Ignore:
			conflict := v.Conflict(v.Events[i], receipt.Offset)
			aside, a.message = append(aside, conflict), conflict.Detail
			conflicts++
		}
	}
	for _, q := range aside {
		if err := s.opts.Store.Quarantine(ctx, q); err != nil {
			return answer{}, err
		}
	}
	switch {
	case len(receipts) == 0:
		return quarantined(aside[0], v), nil
	case conflicts > 0 && v.OnConflict == senders.Reject:
		a.status, a.result = http.StatusConflict, Conflict
	}
	return a, nil
}

// linger sends the answer to a request whose body is unread, and lets the
// sender finish. Closing at once would reset the connection and lose the answer.
func linger(ctx *fasthttp.RequestCtx) {
	conn := ctx.Conn()
	ctx.Response.SetConnectionClose()
	_ = conn.SetDeadline(time.Now().Add(lingerTime))
	if _, err := ctx.Response.WriteTo(conn); err == nil {
		if half, ok := conn.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
		_, _ = io.Copy(io.Discard, conn)
	}
	ctx.HijackSetNoResponse(true)
	ctx.Hijack(func(net.Conn) {})
}

type header struct{ raw *fasthttp.RequestHeader }

func (h header) Values(name string) []string {
	lines := h.raw.PeekAll(name)
	values := make([]string, len(lines))
	for i, line := range lines {
		values[i] = string(line)
	}
	return values
}

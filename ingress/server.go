// Package ingress is the HTTP side of the bridge: it routes a request to its
// sources, bounds what an unverified sender can cost, hands what verifies to a
// [Store], and gives the answer that makes the sender stop or try again.
package ingress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"github.com/valyala/fasthttp"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders"
)

const (
	// maxHead bounds the request line and headers.
	maxHead = 24 << 10
	// maxConnections bounds the memory for heads and small bodies.
	maxConnections = 4096
	// idleTimeout outlasts the 60 s for which load balancers keep a connection.
	idleTimeout = 75 * time.Second
)

// Store keeps what the ingress accepts. Each call returns once it is on disk.
type Store interface {
	AppendAll(ctx context.Context, events []event.Event) ([]event.Receipt, error)
	Quarantine(ctx context.Context, q event.Quarantined) error
}

// Routes maps each path, without a trailing slash, to the sources behind it.
type Routes map[string]*senders.Endpoint

// Options configure a [Server].
type Options struct {
	Store Store
	Log   zerolog.Logger
	// Observe, if set, is told of every request, on the request's goroutine.
	Observe func(Report)
}

// limits are fixed for users; tests shorten them.
type limits struct {
	read     time.Duration // for the head and a small body
	upload   time.Duration // for a large body
	store    time.Duration
	inFlight int64 // requests being verified or stored
}

// Server receives webhooks.
type Server struct {
	opts     Options
	limits   limits
	log      zerolog.Logger // sampled, so that a flood of bad requests cannot fill a disk
	http     *fasthttp.Server
	routes   atomic.Pointer[Routes]
	maxBody  atomic.Int64 // of all routes
	inFlight atomic.Int64
	uploads  budget
}

// New returns a server for the given routes.
func New(routes Routes, opts Options) *Server {
	return newServer(routes, opts, limits{read: 10 * time.Second, upload: 30 * time.Second, store: 3 * time.Second, inFlight: 2048})
}

func newServer(routes Routes, opts Options, limits limits) *Server {
	s := &Server{opts: opts, limits: limits, log: opts.Log.Sample(&zerolog.BurstSampler{Burst: 100, Period: time.Second})}
	s.SetRoutes(routes)
	s.http = &fasthttp.Server{
		Handler:        s.handle,
		HeaderReceived: s.headReceived,
		ExpectHandler:  s.expect,
		ErrorHandler:   s.unreadable,
		Logger:         httpLog{s.log},

		// Without streaming, fasthttp allocates whatever length a stranger
		// declares. With it, the size below is only how much it reads ahead.
		StreamRequestBody:            true,
		MaxRequestBodySize:           1,
		DisablePreParseMultipartForm: true,

		ReadBufferSize:        maxHead,
		Concurrency:           maxConnections,
		ReadTimeout:           limits.read,
		WriteTimeout:          limits.read,
		IdleTimeout:           idleTimeout,
		CloseOnShutdown:       true,
		NoDefaultServerHeader: true,
		SecureErrorLogMessage: true,
	}
	return s
}

// SetRoutes replaces the routes. Requests under way finish on the old ones.
func (s *Server) SetRoutes(routes Routes) {
	largest := 0
	for _, endpoint := range routes {
		largest = max(largest, endpoint.MaxBody())
	}
	s.uploads.fit(largest)
	s.maxBody.Store(int64(largest))
	s.routes.Store(&routes)
}

// Serve answers requests on the listener until [Server.Shutdown] begins.
func (s *Server) Serve(listener net.Listener) error { return s.http.Serve(listener) }

// Shutdown stops accepting and waits for the requests under way.
func (s *Server) Shutdown(ctx context.Context) error { return s.http.ShutdownWithContext(ctx) }

func (s *Server) route(ctx *fasthttp.RequestCtx) *senders.Endpoint {
	return (*s.routes.Load())[strings.TrimSuffix(string(ctx.Path()), "/")]
}

// headReceived has an oversized request treated as one that asks before it
// sends, so that it is refused without a wait for its first byte.
func (s *Server) headReceived(head *fasthttp.RequestHeader) fasthttp.RequestConfig {
	if int64(head.ContentLength()) > s.maxBody.Load() {
		head.Set(fasthttp.HeaderExpect, "100-continue")
	}
	return fasthttp.RequestConfig{}
}

// expect refuses a request that asks before it sends, if its head rules it out.
func (s *Server) expect(ctx *fasthttp.RequestCtx) int {
	if endpoint := s.route(ctx); endpoint != nil && ctx.Request.Header.ContentLength() <= endpoint.MaxBody() {
		return http.StatusContinue
	}
	s.handle(ctx)
	return ctx.Response.StatusCode()
}

// unreadable answers a request that fasthttp could not parse.
func (s *Server) unreadable(ctx *fasthttp.RequestCtx, err error) {
	a := answer{status: http.StatusBadRequest, result: Malformed, message: "the request is not valid HTTP/1.1"}
	if _, long := errors.AsType[*fasthttp.ErrSmallBuffer](err); long {
		a = answer{status: http.StatusRequestHeaderFieldsTooLarge, result: TooLarge, message: "the headers are larger than 24 KiB"}
	} else if _, cut := errors.AsType[net.Error](err); cut {
		a = incomplete
	}
	if conn, ok := ctx.Conn().(*tls.Conn); ok && conn.Handshake() != nil { // it repeats its result
		a.cause = fmt.Errorf("the TLS handshake failed: %w", conn.Handshake())
	}
	a.write(&ctx.Response)
	s.report(ctx, &exchange{arrived: time.Now()}, a)
}

// httpLog drops the arguments of fasthttp's messages, which may quote a request.
type httpLog struct{ log zerolog.Logger }

func (l httpLog) Printf(format string, _ ...any) {
	level := zerolog.WarnLevel
	if strings.HasPrefix(format, "error when serving connection") { // reported as a refusal
		level = zerolog.DebugLevel
	}
	l.log.WithLevel(level).Str("component", "http").Msg(format)
}

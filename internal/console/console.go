// Package console is the operator's web interface, served on the admin
// listener. Pages are rendered on the server and work without JavaScript, which
// adds only live updates, copying and keyboard shortcuts.
package console

import (
	"context"
	"net/http"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/ingress"
	"github.com/bridge/bridge/stream"
)

// maxForm is far above any form of the console.
const maxForm = 64 << 10

// Options are what a [Console] works on. All are required.
type Options struct {
	// Token is what an operator must present.
	Token string
	Store *stream.Store
	// Routing returns the sources that are receiving now.
	Routing func() conf.Routing
	// Ready returns why an event could not be stored now, or nil.
	Ready func(context.Context) error
	// Log gets a line for each action.
	Log zerolog.Logger
}

// Console is an [http.Handler] for every path of the console.
type Console struct {
	opts     Options
	handler  http.Handler
	traffic  traffic
	refusals refusals
}

// New returns a console that has seen no traffic yet.
func New(opts Options) *Console {
	c := &Console{opts: opts}
	private := http.NewServeMux()
	for pattern, page := range map[string]page{
		"GET /{$}":                 c.overviewPage,
		"GET /events":              c.eventsPage,
		"GET /events/{offset}":     c.eventPage,
		"GET /resource":            c.resourcePage,
		"GET /consumers":           c.consumersPage,
		"GET /consumers/{name}":    c.consumerPage,
		"GET /dead":                c.deadPage,
		"GET /quarantine":          c.quarantinePage,
		"GET /quarantine/{offset}": c.quarantinedPage,
		"GET /refused":             c.refusalsPage,
		"GET /refused/{number}":    c.refusalPage,
		"/":                        noSuchPage,
	} {
		private.Handle(pattern, c.show(page))
	}
	for pattern, prepare := range map[string]preparer{
		"POST /consumers/{name}/pause":               c.pause,
		"POST /consumers/{name}/resume":              c.resume,
		"POST /consumers/{name}/replay":              c.replay,
		"POST /consumers/{name}/dead/retry":          c.retryAllDead,
		"POST /consumers/{name}/dead/drop":           c.dropAllDead,
		"POST /consumers/{name}/dead/{offset}/retry": c.retryDead,
		"POST /consumers/{name}/dead/{offset}/drop":  c.dropDead,
		"POST /quarantine/{offset}/release":          c.release,
		"POST /quarantine/{offset}/drop":             c.dropQuarantined,
	} {
		private.Handle(pattern, c.act(prepare))
	}
	private.Handle("GET /events/{offset}/body", c.download(c.eventBody))
	private.Handle("GET /quarantine/{offset}/body", c.download(c.quarantinedBody))
	private.HandleFunc("GET /static/{file}", serveStatic)
	private.HandleFunc("POST /signout", c.signOut)

	public := http.NewServeMux()
	public.HandleFunc("GET /signin", c.signIn)
	public.HandleFunc("POST /signin", c.signIn)
	public.Handle("/", c.guard(private))
	c.handler = http.MaxBytesHandler(http.NewCrossOriginProtection().Handler(public), maxForm)
	return c
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", securityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Frame-Options", "DENY")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	// With no-referrer, a browser would hide the origin of our own forms too.
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	c.handler.ServeHTTP(w, r)
}

// Observe counts a request, and remembers it if it was refused. It runs on the
// request's goroutine.
func (c *Console) Observe(report ingress.Report) {
	c.traffic.count(report)
	if report.Status >= http.StatusBadRequest {
		c.refusals.add(newRefusal(report))
	}
}

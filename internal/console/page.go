package console

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/stream"
)

const (
	// pageTimeout allows for a search of a large store that has no index yet.
	pageTimeout = time.Minute
	// glanceTimeout keeps the pages that need no store usable without one.
	glanceTimeout = 2 * time.Second
)

// page makes the view for a request.
type page func(*request) (view, error)

// view is a page's content. The layout adds the rest.
type view struct {
	template string
	status   int // 200 if zero
	Title    string
	// Section is the path of the entry to mark in the navigation.
	Section string
	// Live is whether the browser keeps the page up to date.
	Live bool
	// Data is the template's own.
	Data any
}

// request is a request for a page, with what every page shows of the store.
type request struct {
	*http.Request
	glance
}

// glance is how things stand. If Trouble is set, the rest may be missing.
type glance struct {
	Consumers         []consumers.Status
	Dead, Quarantined uint64
	// Losses says in a sentence each what the store has lost, and Short names the
	// servers that have a short replica.
	Losses, Short []string
	Trouble       error
}

func (c *Console) glance(ctx context.Context) (g glance) {
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	quarantine, err := ops.QuarantineState(ctx, c.opts.Store)
	if err != nil {
		return glance{Trouble: err}
	}
	g.Quarantined = quarantine.Msgs
	state, err := c.opts.Store.Ledger().Read(ctx)
	if err != nil {
		state = c.opts.Store.Ledger().Last()
	}
	g.Losses, g.Short = state.Losses(), state.ShortServers()
	g.Consumers, g.Trouble = consumers.List(ctx, c.opts.Store)
	for _, status := range g.Consumers {
		g.Dead += status.Dead
	}
	return g
}

// frame is what the layout gets.
type frame struct {
	view
	glance
	Refused uint64 // in the last hour
	Search  string
	Notice  string
}

func (c *Console) show(p page) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { c.render(w, r, p) })
}

func (c *Console) render(w http.ResponseWriter, r *http.Request, p page) {
	ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
	defer cancel()
	g := c.glance(ctx)
	v, err := p(&request{r.WithContext(ctx), g})
	if err != nil {
		v = failure(err)
	}
	f := frame{view: v, glance: g, Refused: c.traffic.refusedLately(), Search: r.URL.Query().Get("q"), Notice: c.takeNotice(w, r)}
	c.write(w, cmp.Or(v.status, http.StatusOK), v.template, f)
}

func (c *Console) write(w http.ResponseWriter, status int, template string, data any) {
	var html bytes.Buffer
	if err := templates()[template].Execute(&html, data); err != nil {
		c.opts.Log.Error().Err(err).Msg("could not render a console page")
		http.Error(w, "The page could not be rendered; the log says why.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w)
}

// mistake is an error in what the operator asked for.
type mistake struct{ error }

func (c *Console) fail(w http.ResponseWriter, r *http.Request, err error) {
	c.render(w, r, func(*request) (view, error) { return view{}, err })
}

func failure(err error) view {
	v := view{template: "failure", status: http.StatusServiceUnavailable, Title: "The store did not answer", Data: err.Error()}
	switch _, mistaken := errors.AsType[mistake](err); {
	case mistaken:
		v.status, v.Title = http.StatusBadRequest, "That cannot be done"
	case errors.Is(err, ops.ErrNotReleased):
		v.status, v.Title = http.StatusConflict, "Not released"
	case errors.Is(err, stream.ErrNotFound), errors.Is(err, consumers.ErrNotFound):
		v.status, v.Title = http.StatusNotFound, "Nothing here"
	}
	return v
}

func noSuchPage(*request) (view, error) {
	return view{}, fmt.Errorf("page %w", stream.ErrNotFound)
}

// pathNumber returns a number in the request's path, or 0, which nothing has.
func pathNumber(r *http.Request, name string) uint64 {
	number, _ := strconv.ParseUint(r.PathValue(name), 10, 64)
	return number
}

// Package app wires a config into a running bridge.
package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/ingress"
	"github.com/bridge/bridge/internal/certs"
	"github.com/bridge/bridge/internal/metrics"
	"github.com/bridge/bridge/internal/storage"
	"github.com/bridge/bridge/stream"
)

// drainTime is how long requests under way may take once a shutdown begins.
const drainTime = 10 * time.Second

// App is a running bridge.
type App struct {
	config  *conf.Config // as at the start; [App.Config] follows reloads
	current atomic.Pointer[current]
	log     zerolog.Logger
	storage *storage.Storage
	intake  ingress.Store // storage, as the ingress writes to it
	ingress *ingress.Server
	certs   certs.Keeper // nil for plain HTTP
	metrics *metrics.Metrics
	health  health

	instance *storage.Instance // nil with the embedded server

	consumers map[string]runningConsumer // by name
	rush      rush

	// Steps that come before startAdmin and startIngress add to these.
	admin     *http.ServeMux
	observers []func(ingress.Report) // each runs on the request's goroutine

	listener  net.Listener
	adminAddr net.Addr
	failed    chan error
	stops     []func() // undo the start, last first
}

// current is what a reload replaces. Nothing in it changes once it is in use.
type current struct {
	config    *conf.Config
	routing   conf.Routing
	stopTasks func() // ends the announcing of the sources, and the refreshing of their keys
}

// Start opens the store and returns once the bridge is receiving. ctx bounds
// only the start; [App.Close] stops the bridge.
func Start(ctx context.Context, config *conf.Config, log zerolog.Logger) (*App, error) {
	a := &App{config: config, log: log, admin: http.NewServeMux(), failed: make(chan error, 1)}
	// Close runs the other way: no new events, then no work on them, then no store.
	steps := []func(context.Context) error{
		a.joinExternal,
		a.openStore,
		a.startMetrics,
		a.startSources,
		a.startIntegrity,
		a.startConsumers,
		a.startIndex,
		a.startRetention,
		a.listen,
		a.startConsole,
		a.startAdmin,
		a.startIngress,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			a.Close()
			return nil, err
		}
	}
	a.logWarnings(config)
	log.Info().Stringer("listen", a.Addr()).Bool("https", a.certs != nil).Stringer("admin", a.adminAddr).
		Strs("sources", config.SourceNames()).Msg("receiving")
	return a, nil
}

// Config returns the config as last loaded. The caller must not change it.
func (a *App) Config() *conf.Config { return a.current.Load().config }

// Routing returns the sources that are receiving now.
func (a *App) Routing() conf.Routing { return a.current.Load().routing }

// Addr returns the address that senders post to.
func (a *App) Addr() net.Addr { return a.listener.Addr() }

// AdminAddr returns the address of the admin listener.
func (a *App) AdminAddr() net.Addr { return a.adminAddr }

// Store returns the bridge's store.
func (a *App) Store() *stream.Store { return a.storage.Store }

// Failed yields an error if the bridge cannot go on.
func (a *App) Failed() <-chan error { return a.failed }

// Close answers the requests under way and stops the bridge.
func (a *App) Close() {
	for len(a.stops) > 0 {
		last := len(a.stops) - 1
		stop := a.stops[last]
		a.stops = a.stops[:last]
		stop()
	}
}

func (a *App) onClose(stop func()) { a.stops = append(a.stops, stop) }

func (a *App) fail(err error) {
	select {
	case a.failed <- err:
	default:
	}
}

// spawn runs tasks until the returned function is called, which waits for them.
func spawn(tasks ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	for _, task := range tasks {
		group.Go(func() { task(ctx) })
	}
	return func() {
		cancel()
		group.Wait()
	}
}

// server is what net/http and the ingress have in common.
type server interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
}

// serve runs a server until the bridge closes.
func (a *App) serve(name string, s server, listener net.Listener) {
	go func() {
		if err := s.Serve(listener); err != nil && !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			a.fail(fmt.Errorf("%s: %w", name, err))
		}
	}()
	a.onClose(func() {
		ctx, cancel := context.WithTimeout(context.Background(), drainTime)
		defer cancel()
		if err := s.Shutdown(ctx); err != nil {
			a.log.Warn().Err(err).Str("listener", name).Msg("stopped with requests unanswered")
		}
		_ = listener.Close() // in case Serve had not begun
	})
}

func (a *App) openStore(ctx context.Context) (err error) {
	if a.storage, err = storage.ForServe(ctx, a.config, a.log); err != nil {
		return err
	}
	a.onClose(a.storage.Close)
	a.logDenials()
	a.onClose(spawn(a.watchStore))
	return nil
}

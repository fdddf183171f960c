package app

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/bridge/bridge/internal/metrics"
	"github.com/bridge/bridge/senders"
)

func (a *App) startMetrics(context.Context) error {
	a.metrics = metrics.New(metrics.Bridge{
		Store:    a.storage,
		Ready:    a.ready,
		Sources:  func() []*senders.Source { return a.Routing().Sources },
		Expiries: a.expiries,
	})
	a.observers = append(a.observers, a.metrics.Observe)
	a.admin.Handle("GET /metrics", a.metrics)
	return nil
}

func (a *App) startAdmin(context.Context) error {
	listener, err := net.Listen("tcp", a.config.Admin.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with `admin.listen`", err)
	}
	a.adminAddr = listener.Addr()

	a.admin.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	a.admin.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := a.ready(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	// An answer that never ends, such as a live tail, must not hold up a shutdown.
	requests, endRequests := context.WithCancel(context.Background())
	a.serve("admin.listen", &http.Server{
		Handler: a.admin, BaseContext: func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute,
	}, listener)
	a.onClose(endRequests)
	return nil
}

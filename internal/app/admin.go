package app

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"
)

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
	a.serve("admin.listen", &http.Server{Handler: a.admin, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}, listener)
	return nil
}

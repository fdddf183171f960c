package app

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/bridge/bridge/ingress"
	"github.com/bridge/bridge/internal/certs"
	"github.com/bridge/bridge/internal/datadir"
)

// listen takes the senders' port. Their requests wait there for startIngress.
func (a *App) listen(context.Context) error {
	listener, err := net.Listen("tcp", a.config.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with `listen`", err)
	}
	a.listener = listener
	a.onClose(func() { _ = listener.Close() })
	if !a.config.TLS.Enabled() {
		return nil
	}
	if a.certs, err = a.openCerts(); err != nil {
		return err
	}
	a.listener = tls.NewListener(listener, a.certs.TLSConfig())
	a.onClose(spawn(a.certs.Run))
	return nil
}

func (a *App) openCerts() (certs.Keeper, error) {
	if a.config.TLS.CertFile != "" {
		return certs.FromFiles(a.config.TLS, a.log)
	}
	dir := datadir.Dir(a.config.DataDir)
	if err := dir.Create(); err != nil {
		return nil, err
	}
	return certs.FromACME(a.config.TLS, certs.ACMEOptions{Dir: dir.Certificates(), Listener: a.Addr().(*net.TCPAddr), Log: a.log}), nil
}

func (a *App) expiries() map[string]time.Time {
	if a.certs == nil {
		return nil
	}
	return a.certs.Expiries()
}

func (a *App) startIngress(context.Context) error {
	a.ingress = ingress.New(a.Routing().Endpoints, ingress.Options{Store: a.intake, Log: a.log, Observe: a.observe})
	a.serve("listen", a.ingress, a.listener)
	a.health.receiving.Store(true)
	a.onClose(func() { a.health.receiving.Store(false) })
	return nil
}

func (a *App) observe(report ingress.Report) {
	for _, observer := range a.observers {
		observer(report)
	}
}

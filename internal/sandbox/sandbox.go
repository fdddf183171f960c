// Package sandbox runs a whole bridge in a folder, on free loopback ports, with
// stand-ins for Confirmo and 6MM. The demo and bridgetest are built on it.
package sandbox

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/app"
)

// The sources that every sandbox has.
const (
	Subscriptions = "subscriptions"
	Funds         = "funds"
)

const config = `listen: 127.0.0.1:0
admin: {listen: "127.0.0.1:0"}
nats: {listen: "127.0.0.1:0"}
sources:
  subscriptions:
    sender: confirmo
    path: /webhooks/subscriptions/%s
    jwks_url: %s
  funds:
    sender: 6mm
    secrets: [%s]
    merchant: "%d"
%s
`

// Sandbox is a running bridge and its senders.
type Sandbox struct {
	*app.App
	Config   *conf.Config
	Confirmo *standin.Confirmo
	SixMM    standin.SixMM
}

// Start writes a config into dir and starts a bridge on it. The YAML in more
// follows the last source, so it can add sources and then other sections.
func Start(ctx context.Context, dir, more string, log zerolog.Logger) (*Sandbox, error) {
	confirmo, err := standin.NewConfirmo()
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Confirmo: confirmo, SixMM: standin.SixMM{Secret: rand.Text()}}
	file := filepath.Join(dir, conf.DefaultFile)
	err = os.WriteFile(file, fmt.Appendf(nil, config, rand.Text(), confirmo.JWKSURL(), s.SixMM.Secret, standin.Merchant, more), 0o600)
	if err == nil {
		s.Config, err = conf.Load(file)
	}
	if err == nil {
		s.App, err = app.Start(ctx, s.Config, log)
	}
	if err != nil {
		confirmo.Close()
		return nil, err
	}
	return s, nil
}

// URL returns where the sender of a source posts.
func (s *Sandbox) URL(source string) string {
	return "http://" + s.Addr().String() + s.Config.Sources[source].Path[0]
}

// Signer returns the stand-in behind a source, or nil if it has none.
func (s *Sandbox) Signer(source string) standin.Signer {
	switch source {
	case Subscriptions:
		return s.Confirmo
	case Funds:
		return s.SixMM
	}
	return nil
}

// Close stops the bridge and the stand-ins.
func (s *Sandbox) Close() {
	s.App.Close()
	s.Confirmo.Close()
}

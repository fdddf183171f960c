// Package certs keeps the listener's certificate current: from files that
// something else renews, or from an ACME authority.
package certs

import (
	"context"
	"crypto/tls"
	"time"
)

// Keeper holds the certificates in use.
type Keeper interface {
	// TLSConfig is for the listener. Each handshake gets the current certificate.
	TLSConfig() *tls.Config
	// Run keeps the certificates current until ctx ends.
	Run(ctx context.Context)
	// Expiries returns when each name's certificate ends; zero if it has none yet.
	Expiries() map[string]time.Time
}

// http1 is the only protocol that the ingress speaks.
const http1 = "http/1.1"

package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/conf"
)

// filePoll is how often the files are read. Reading them, unlike watching them,
// works however a renewal arrives: rewritten, renamed, or behind a new link.
const filePoll = time.Second

type files struct {
	config    conf.TLS
	log       zerolog.Logger
	pair      atomic.Pointer[tls.Certificate]
	complaint string // the last one logged
}

// FromFiles serves the config's certificate and key, and follows their renewal.
func FromFiles(config conf.TLS, log zerolog.Logger) (Keeper, error) {
	pair, err := config.ReadPair()
	if err != nil {
		return nil, fmt.Errorf("tls.cert_file: %w", err)
	}
	f := &files{config: config, log: log}
	f.use(&pair)
	return f, nil
}

func (f *files) TLSConfig() *tls.Config {
	return &tls.Config{
		NextProtos:     []string{http1},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return f.pair.Load(), nil },
	}
}

func (f *files) Expiries() map[string]time.Time {
	return map[string]time.Time{filepath.Base(f.config.CertFile): f.pair.Load().Leaf.NotAfter}
}

func (f *files) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(filePoll):
			f.refresh()
		}
	}
}

func (f *files) refresh() {
	pair, err := f.config.ReadPair()
	if err != nil {
		if err.Error() != f.complaint {
			f.complaint = err.Error()
			f.log.Warn().Err(err).Msg("the certificate files cannot be used as they are; keeping the old certificate")
		}
		return
	}
	f.complaint = ""
	if !slices.EqualFunc(pair.Certificate, f.pair.Load().Certificate, bytes.Equal) {
		f.use(&pair)
	}
}

func (f *files) use(pair *tls.Certificate) {
	f.pair.Store(pair)
	level, message := zerolog.InfoLevel, "certificate loaded"
	if time.Now().After(pair.Leaf.NotAfter) {
		level, message = zerolog.ErrorLevel, "the certificate has expired, so senders will refuse it"
	}
	f.log.WithLevel(level).Strs("names", pair.Leaf.DNSNames).Time("expires", pair.Leaf.NotAfter).Msg(message)
}

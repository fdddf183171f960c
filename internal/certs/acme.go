package certs

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/rs/zerolog"
	"go.uber.org/zap"

	"github.com/bridge/bridge/conf"
)

// ACMEOptions say where automatic certificates are kept and served.
type ACMEOptions struct {
	// Dir holds the account, the certificates and their keys.
	Dir string
	// Listener is the address that serves [Keeper.TLSConfig].
	Listener *net.TCPAddr
	// RenewCheck is how often renewal is considered; 0 means every 10 minutes.
	RenewCheck time.Duration
	Log        zerolog.Logger
}

type automatic struct {
	domains []string
	cache   *certmagic.Cache
	magic   *certmagic.Config
	log     zerolog.Logger
}

// FromACME gets and renews certificates for the config's domains. It contacts
// nobody before Run, which must be called.
func FromACME(config conf.TLS, opts ACMEOptions) Keeper {
	a := &automatic{domains: config.Domains, log: opts.Log}
	logger := zap.New(logCore{opts.Log.Sample(&zerolog.BurstSampler{Burst: 20, Period: time.Second})})
	a.cache = certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert:   func(certmagic.Certificate) (*certmagic.Config, error) { return a.magic, nil },
		RenewCheckInterval: opts.RenewCheck,
		Logger:             logger,
	})
	a.magic = certmagic.New(a.cache, certmagic.Config{
		Storage:           &certmagic.FileStorage{Path: opts.Dir},
		DefaultServerName: config.Domains[0], // for a client that names no host
		OCSP:              certmagic.OCSPConfig{DisableStapling: true},
		ShouldEmitFunc:    func(event string) bool { return event == "cert_obtained" },
		OnEvent: func(_ context.Context, _ string, data map[string]any) error {
			a.log.Info().Interface("domain", data["identifier"]).Msg("certificate obtained")
			return nil
		},
		Logger: logger,
	})

	issuer := certmagic.ACMEIssuer{
		CA: config.CA, TrustedRoots: config.Roots(), Email: config.Email, Agreed: true,
		// Finding the port taken, certmagic leaves the TLS challenge to our listener.
		AltTLSALPNPort: opts.Listener.Port, DisableTLSALPNChallenge: config.HTTPPort != 0,
		AltHTTPPort: int(config.HTTPPort), DisableHTTPChallenge: config.HTTPPort == 0,
		Logger: logger,
	}
	if !opts.Listener.IP.IsUnspecified() {
		issuer.ListenHost = opts.Listener.IP.String()
	}
	a.magic.Issuers = []certmagic.Issuer{certmagic.NewACMEIssuer(a.magic, issuer)}
	if config.HTTPPort == 0 && opts.Listener.Port != certmagic.TLSALPNChallengePort {
		a.log.Warn().Int("port", opts.Listener.Port).Msg("the certificate authority connects to port 443; forward that to this port, or set `listen: :443`")
	}
	return a
}

func (a *automatic) TLSConfig() *tls.Config {
	config := a.magic.TLSConfig()
	config.NextProtos = append([]string{http1}, config.NextProtos...)
	return config
}

// Run retries in the background, so that an outage of the authority does not
// keep a bridge with a stored certificate from starting.
func (a *automatic) Run(ctx context.Context) {
	defer a.cache.Stop()
	if err := a.magic.ManageAsync(ctx, a.domains); err != nil {
		a.log.Error().Err(err).Msg("cannot get certificates")
	}
	<-ctx.Done()
}

func (a *automatic) Expiries() map[string]time.Time {
	expiries := map[string]time.Time{}
	for _, domain := range a.domains {
		var last time.Time
		for _, cert := range a.cache.AllMatchingCertificates(domain) {
			if cert.Leaf.NotAfter.After(last) {
				last = cert.Leaf.NotAfter
			}
		}
		expiries[domain] = last
	}
	return expiries
}

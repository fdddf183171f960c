package senders

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bridge/bridge/crypto"
)

const (
	// DefaultMaxBody is the body limit of a sender that states none.
	DefaultMaxBody = 8 << 20
	// DefaultTolerance is how far a signed time may be from ours, either way.
	DefaultTolerance = 5 * time.Minute
)

// Config is one merchant of one sender in one environment.
type Config struct {
	Name   string
	Sender Description
	// Secrets and PublicKeys are as the sender shows them. Any of them may have
	// signed a request, so a rotation lists the old and the new.
	Secrets, PublicKeys []string
	// JWKSURL replaces the sender's. PublicKeys alone replace it too.
	JWKSURL string
	// JWKSRefresh is how often the keys are fetched again; 0 means a minute.
	JWKSRefresh time.Duration
	// TestKey is a private key with which [Source.Sign] stands in for a sender
	// that shares no secret. The source trusts it beside the sender's keys.
	TestKey string
	// VerifyToken is what a GET handshake must carry.
	VerifyToken string
	// Merchant, if set, is the only one whose events are accepted.
	Merchant string
	// Environment is the only one whose events are accepted: the sender's word
	// for it, "live" (the default) or "test".
	Environment string
	// PublicURL is the URL that the sender was given, if it signs it.
	PublicURL string
	// Tolerance, MaxBody and OnConflict default to the sender's.
	Tolerance  time.Duration
	MaxBody    int
	OnConflict ConflictPolicy
	// The time of the change is the sequence of an event that has no other, unless
	// its resource is only a container. OrderByTime makes it so for those too, and
	// OrderBySequence for none.
	OrderByTime, OrderBySequence bool
}

// ConfigError is a setting that cannot work. It holds no secret.
type ConfigError struct {
	// Field is the config key, such as "secrets" or "sender.signature.1.from".
	Field   string
	Problem string
}

func (e *ConfigError) Error() string { return e.Field + ": " + e.Problem }

func configError(field, format string, args ...any) error {
	return &ConfigError{Field: field, Problem: fmt.Sprintf(format, args...)}
}

// Source is a compiled [Config]. It is safe for concurrent use.
type Source struct {
	program *program
	config  Config

	verifiers  []verifier // the schemes for which there are keys
	publicKeys []crypto.PublicKey
	jwks       *crypto.KeySet
	testKey    *crypto.PrivateKey
	urls       []string // the forms of the public URL; one empty one if it is not signed

	environment string // in the sender's word
	tolerance   time.Duration
	maxBody     int
	onConflict  ConflictPolicy
}

// NewSource checks and compiles a config, without I/O. Its errors are of type
// [*ConfigError].
func NewSource(config Config) (*Source, error) {
	p, err := compile(config.Sender)
	if err != nil {
		return nil, err
	}
	config.Merchant, config.VerifyToken = strings.TrimSpace(config.Merchant), crypto.Trim(config.VerifyToken)
	s := &Source{
		program: p, config: config,
		tolerance:  cmp.Or(config.Tolerance, DefaultTolerance),
		maxBody:    cmp.Or(config.MaxBody, int(p.MaxBody), DefaultMaxBody),
		onConflict: cmp.Or(config.OnConflict, p.OnConflict, Record),
	}
	for _, step := range []func() error{s.loadPublicKeys, s.loadSecrets, s.loadURL, s.loadEnvironment, s.checkSettings} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Source) checkSettings() error {
	switch config := s.config; {
	case s.tolerance < 0:
		return configError("tolerance", "must be positive, such as 5m")
	case s.maxBody < 0:
		return configError("max_body", "must be positive, such as 8MiB")
	case config.JWKSRefresh < 0:
		return configError("jwks_refresh", "must be positive, such as 1m")
	case !slices.Contains([]ConflictPolicy{Record, Reject, Ignore}, s.onConflict):
		return configError("on_conflict", "must be record, reject or ignore")
	case s.program.Merchant.Required && config.Merchant == "":
		return configError("merchant", "this sender needs your merchant id, which its events state in %s", s.program.merchant)
	case config.OrderByTime && config.OrderBySequence:
		return configError("order_by", "choose time or sequence, not both")
	case config.OrderByTime && s.program.occurredAt.from == nil:
		return configError("order_by", "this sender states no time of change; extend it with occurred_at, or remove order_by")
	case config.VerifyToken != "" && !s.program.needs().VerifyToken:
		return configError("verify_token", "this sender has no handshake that carries a token; remove it")
	}
	return nil
}

func (s *Source) loadURL() error {
	if s.urls = []string{""}; !s.program.needs().PublicURL {
		return nil
	}
	written := strings.TrimSpace(s.config.PublicURL)
	u, err := url.Parse(written)
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return configError("public_url", "this sender signs the URL; set public_url to the whole https:// URL that you gave it")
	}
	// A fragment is never sent, and senders differ on whether they sign the port.
	written, _, _ = strings.Cut(written, "#")
	host := strings.TrimSuffix(u.Host, ":"+u.Port())
	if host == u.Host {
		host += map[string]string{"https": ":443", "http": ":80"}[u.Scheme]
	}
	s.urls = []string{written, strings.Replace(written, u.Host, host, 1)}
	if u.User != nil { // Twilio leaves a user and password out of what it signs.
		for _, address := range s.urls[:2] {
			_, rest, _ := strings.Cut(address, "@")
			s.urls = append(s.urls, u.Scheme+"://"+rest)
		}
	}
	return nil
}

// Name returns the source's name.
func (s *Source) Name() string { return s.config.Name }

// Sender returns the source's description, with what it extends filled in.
func (s *Source) Sender() Description { return s.program.Description }

// MaxBody returns the body limit in bytes.
func (s *Source) MaxBody() int { return s.maxBody }

// SecretPath reports whether the source's path must stay out of logs.
func (s *Source) SecretPath() bool { return s.program.SecretPath }

// Ordered reports whether anything can tell an older event of a resource from a newer one.
func (s *Source) Ordered() bool {
	return slices.ContainsFunc(s.program.identities, func(i identity) bool {
		return i.sequence != nil || slices.ContainsFunc(i.resources, func(r resourceTemplate) bool { return s.ordersByTime(&r) })
	})
}

// Sequenced reports whether the sender numbers its events, or the config asks for
// order by time. A consumer of such a source should choose its mode.
func (s *Source) Sequenced() bool {
	return s.config.OrderByTime || slices.ContainsFunc(s.program.identities, func(i identity) bool { return i.sequence != nil })
}

package senders

import (
	"cmp"
	"context"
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

	defaultKeyRefresh = time.Minute
	keyRetry          = 10 * time.Second
	keyFetchGap       = 2 * time.Second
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
	// OrderByTime makes the time of the change the sequence of an event that
	// has no other.
	OrderByTime bool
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
	case config.OrderByTime && s.program.occurredAt.from == nil:
		return configError("order_by", "this sender states no time of change; extend it with occurred_at, or remove order_by")
	case config.VerifyToken != "" && !s.program.needs().VerifyToken:
		return configError("verify_token", "this sender has no handshake that carries a token; remove it")
	}
	return nil
}

func (s *Source) loadPublicKeys() (err error) {
	config, algorithms := s.config, s.program.keyAlgorithms()
	fitting := func(field string, key crypto.PublicKey, err error) error {
		switch {
		case len(algorithms) == 0:
			return configError(field, "this sender signs with a shared secret; use secrets")
		case err != nil:
			return configError(field, "%v", err)
		case !slices.ContainsFunc(algorithms, key.Fits):
			return configError(field, "this sender needs a key for %s", algorithms[0])
		}
		s.publicKeys = append(s.publicKeys, key)
		return nil
	}
	for _, pasted := range config.PublicKeys {
		key, err := crypto.ParsePublicKey(pasted)
		if err := fitting("public_keys", key, err); err != nil {
			return err
		}
	}
	if config.TestKey != "" {
		if s.testKey, err = crypto.ParsePrivateKey(config.TestKey); err != nil {
			return configError("test_key_file", "%v", err)
		}
		if err := fitting("test_key_file", s.testKey.Public(), nil); err != nil {
			return err
		}
	}
	address := config.JWKSURL
	if address == "" && len(config.PublicKeys) == 0 {
		address = s.program.JWKSURL
	}
	if address == "" {
		return nil
	}
	if len(algorithms) == 0 {
		return configError("jwks_url", "this sender signs with a shared secret; use secrets")
	}
	if s.jwks, err = crypto.NewKeySet(address, keyFetchGap, algorithms...); err != nil {
		return configError("jwks_url", "%v", err)
	}
	return nil
}

func (s *Source) loadSecrets() error {
	if len(s.config.Secrets) > 0 && !s.program.takesSecret() {
		return configError("secrets", "this sender signs with a key pair and shares no secret; use public_keys or jwks_url")
	}
	for _, scheme := range s.program.schemes {
		if scheme.algorithm.UsesPublicKey() {
			if s.jwks != nil || len(s.publicKeys) > 0 {
				s.verifiers = append(s.verifiers, verifier{scheme: scheme})
			}
			continue
		}
		secrets, err := parseSecrets(s.config.Secrets, scheme)
		if err != nil {
			return configError("secrets", "%v", err)
		}
		if len(secrets) > 0 {
			s.verifiers = append(s.verifiers, newVerifier(scheme, secrets))
		}
	}
	switch {
	case len(s.verifiers) > 0:
		return nil
	case s.program.takesSecret():
		return configError("secrets", "the source has no secret; set secrets or secret_files to the sender's signing secret")
	default:
		return configError("public_keys", "the source has no key; set public_keys to the sender's public key, or jwks_url")
	}
}

func parseSecrets(pasted []string, s *scheme) ([][]byte, error) {
	var secrets [][]byte
	for i, text := range pasted {
		secret, err := crypto.ParseSecret(text, s.secretEncoding)
		switch {
		case err != nil:
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		case strings.HasPrefix(crypto.Trim(text), "whpk_") || strings.Contains(text, "PUBLIC KEY-----"):
			return nil, fmt.Errorf("entry %d is a public key, with which anyone could sign; move it to public_keys", i+1)
		case s.algorithm == Basic && !slices.Contains(secret, ':'):
			return nil, fmt.Errorf("entry %d: for basic authentication write user:password", i+1)
		}
		secrets = append(secrets, secret)
	}
	return secrets, nil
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
	return nil
}

func (s *Source) loadEnvironment() error {
	words, written := s.program.Environment, strings.TrimSpace(s.config.Environment)
	is := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return name != "" && strings.EqualFold(name, written) })
	}
	switch {
	case written == "" || is(words.Live, "live", "production"):
		s.environment = words.Live
	case words.Test == "":
		s.environment = written
	case is(words.Test, "test", "sandbox", "simulated"):
		s.environment = words.Test
	default:
		return configError("environment", "must be %s or %s", words.name(words.Live), words.name(words.Test))
	}
	return nil
}

// name returns the sender's word for a mode, unless that is only a flag.
func (e Environment) name(word string) string {
	switch {
	case word != "true" && word != "false":
		return word
	case word == e.Live:
		return "live"
	default:
		return "test"
	}
}

// Name returns the source's name.
func (s *Source) Name() string { return s.config.Name }

// Sender returns the source's description, with what it extends filled in.
func (s *Source) Sender() Description { return s.program.Description }

// MaxBody returns the body limit in bytes.
func (s *Source) MaxBody() int { return s.maxBody }

// SecretPath reports whether the source's path must stay out of logs.
func (s *Source) SecretPath() bool { return s.program.SecretPath }

// Sequenced reports whether the source's events can have a sequence.
func (s *Source) Sequenced() bool {
	return s.config.OrderByTime || slices.ContainsFunc(s.program.identities, func(i identity) bool { return i.sequence != nil })
}

// KeyStatus is the health of a source's JWKS.
type KeyStatus = crypto.KeyStatus

// KeyStatus returns the health of the source's JWKS, if it has one.
func (s *Source) KeyStatus() (KeyStatus, bool) {
	if s.jwks == nil {
		return KeyStatus{}, false
	}
	return s.jwks.Status(), true
}

// InheritKeys shares another source's JWKS if both have the same URL. Call it
// before s is used: with the source that s replaces, to keep the last good keys
// through a reload, and with its siblings, to share their limit on fetches.
func (s *Source) InheritKeys(other *Source) {
	if other != nil && s.jwks != nil && other.jwks != nil && s.jwks.Same(other.jwks) {
		s.jwks = other.jwks
	}
}

// RefreshKeys fetches the JWKS now and on a timer until ctx ends, so that a
// withdrawn key stops working, and reports each result. It returns at once if
// the source has no JWKS.
func (s *Source) RefreshKeys(ctx context.Context, report func(error)) {
	for s.jwks != nil {
		err := s.jwks.Refresh(ctx)
		if ctx.Err() != nil {
			return
		}
		report(err)
		wait := cmp.Or(s.config.JWKSRefresh, defaultKeyRefresh)
		if err != nil {
			wait = min(wait, keyRetry)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
	}
}

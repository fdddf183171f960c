package senders

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bridge/bridge/crypto"
)

const (
	defaultKeyRefresh = time.Minute
	keyRetry          = 10 * time.Second
	keyFetchGap       = 2 * time.Second
)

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

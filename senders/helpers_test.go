package senders_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders"
)

const publicURL = "https://shop.example.com/webhooks/test"

// now is when the tests' requests arrive.
var now = time.Now().Truncate(time.Second)

// rig is one source at its own endpoint.
type rig struct {
	testing.TB
	*senders.Source
	config   senders.Config
	endpoint *senders.Endpoint
}

// keyPairs holds a pair for each algorithm, as RSA keys are slow to make.
var keyPairs sync.Map

// configFor returns a config that can sign as the sender. It lists public keys,
// so that a preset's own JWKS URL is never fetched.
func configFor(t testing.TB, d senders.Description) senders.Config {
	require.NoError(t, d.Validate())
	config, needs := senders.Config{Name: "main", Sender: d, PublicURL: publicURL}, d.Needs()
	if needs.Merchant {
		config.Merchant = "16"
	}
	if needs.Secret {
		config.Secrets = []string{d.GenerateSecret()}
		return config
	}
	pair, _ := keyPairs.LoadOrStore(d.Summary().Algorithms[0], sync.OnceValue(func() [2]string {
		private, public, err := d.GenerateKey()
		require.NoError(t, err)
		return [2]string{private, public}
	}))
	keys := pair.(func() [2]string)()
	config.TestKey, config.PublicKeys = keys[0], keys[1:]
	return config
}

func rigFor(t testing.TB, d senders.Description, changes ...func(*senders.Config)) rig {
	config := configFor(t, d)
	for _, change := range changes {
		change(&config)
	}
	source, err := senders.NewSource(config)
	require.NoError(t, err)
	endpoint, err := senders.NewEndpoint(source)
	require.NoError(t, err)
	return rig{t, source, config, endpoint}
}

func newRig(t testing.TB, preset string, changes ...func(*senders.Config)) rig {
	return rigFor(t, senders.Description{Extends: preset}, changes...)
}

func describe(t testing.TB, text string) (d senders.Description) {
	require.NoError(t, yaml.UnmarshalWithOptions([]byte(strings.ReplaceAll(text, "\t", "  ")), &d, yaml.Strict()))
	return d
}

func withSecrets(secrets ...string) func(*senders.Config) {
	return func(c *senders.Config) { c.Secrets = secrets }
}

func withScope(name, merchant, environment string) func(*senders.Config) {
	return func(c *senders.Config) { c.Name, c.Merchant, c.Environment = name, merchant, environment }
}

// signAt signs a body; header is names and values in turn.
func (r rig) signAt(at time.Time, body string, header ...string) senders.Request {
	signed, err := r.SignWith(headers(header...), []byte(body), at)
	require.NoError(r, err)
	return signed.Request(now)
}

func (r rig) sign(body string, header ...string) senders.Request {
	return r.signAt(now, body, header...)
}

func (r rig) check(request senders.Request) senders.Verdict {
	return r.endpoint.Check(r.Context(), request)
}

func (r rig) send(body string, header ...string) senders.Verdict {
	return r.check(r.sign(body, header...))
}

func headers(pairs ...string) http.Header {
	header := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		header.Add(pairs[i], pairs[i+1])
	}
	return header
}

func post(body string, header ...string) senders.Request {
	return senders.Request{Method: http.MethodPost, Header: headers(header...), Body: []byte(body), ReceivedAt: now}
}

func headerOf(request senders.Request) http.Header { return request.Header.(http.Header) }

func mac(key, message string) []byte {
	h := hmac.New(sha256.New, []byte(key))
	h.Write([]byte(message))
	return h.Sum(nil)
}

func accepted(t testing.TB, v senders.Verdict) event.Event {
	t.Helper()
	require.Len(t, v.Events, 1, v.Detail)
	require.Empty(t, v.Quarantine)
	return v.Events[0]
}

func quarantined(t testing.TB, reason event.Reason, v senders.Verdict) event.Quarantined {
	t.Helper()
	require.Empty(t, v.Events)
	require.Len(t, v.Quarantine, 1, v.Detail)
	require.Equal(t, reason, v.Quarantine[0].Reason, v.Detail)
	return v.Quarantine[0]
}

func refused(t testing.TB, refusal senders.Refusal, v senders.Verdict) {
	t.Helper()
	require.Equal(t, senders.Verdict{Source: v.Source, Refusal: refusal, Detail: v.Detail}, v)
	require.NotEmpty(t, v.Detail)
}

package senders_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/crypto"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders"
)

func TestOwnSenderWithEveryAlgorithm(t *testing.T) {
	t.Parallel()
	for _, algorithm := range crypto.Algorithms() {
		for encoding, unit := range map[string]string{"hex": "milliseconds", "base64": "rfc3339"} {
			r := rigFor(t, describe(t, fmt.Sprintf(`
				signature: {algorithm: %s, encoding: %s, from: "{header.Sig}", separator: ";", prefix: s=, signs: "{{{body}}}\n{timestamp}"}
				timestamp: {from: "{header.Sig}", separator: ";", prefix: t=, unit: %s}
				merchant: {from: "{body.shop}", required: true}
				id: "{body.event.id}"
				type: "{body.event.name}"
				resource: {type: order, id: "{body.orders.0.id}"}
				sequence: "{body.orders.0.version}"`, algorithm, encoding, unit)))
			request := r.sign(string(r.Sample()))
			e := accepted(t, r.check(request))
			require.Equal(t, "test order 1 16", strings.Join([]string{e.Type, e.ResourceType, e.Sequence.String(), e.Merchant}, " "))
			refused(t, senders.StaleTimestamp, r.check(r.signAt(now.Add(-time.Hour), string(r.Sample()))))
			request.Body = append(request.Body, ' ')
			refused(t, senders.InvalidSignature, r.check(request))
		}
	}
}

func TestTemplateOfSignedBytes(t *testing.T) {
	t.Parallel()
	r := rigFor(t, describe(t, `
		signature: {algorithm: hmac-sha256, encoding: hex, from: "{query.sig}", signs: "{{{header.A}}}\n{body}|{header.B?}|{query.n}"}
		format: raw`), withSecrets("s"))
	request := post("<xml/>", "A", "a")
	request.Query = "n=1&sig=" + hex.EncodeToString(mac("s", "{a}\n<xml/>||1"))
	accepted(t, r.check(request))
}

func TestKeysWithDots(t *testing.T) {
	t.Parallel()
	r := rigFor(t, describe(t, `{extends: checkout, id: '{body.a\.b.c}'}`))
	require.Equal(t, "1", accepted(t, r.send(`{"a":{"b":{"c":2}},"a.b":{"c":1}}`)).ID)
}

func TestTokensNeverReachQuarantine(t *testing.T) {
	t.Parallel()
	const secret, body = "user:hunter2", `{"shop":"17"}`
	encoded := base64.StdEncoding.EncodeToString([]byte(secret))
	inQuery := post(body)
	inQuery.Query = "key=" + secret
	for signature, request := range map[string]senders.Request{
		`{algorithm: basic}`: post(body, "Authorization", "basic "+encoded),
		`{algorithm: token, from: "{header.Authorization}", prefix: "Bearer "}`: post(body, "Authorization", "Bearer "+secret),
		`{algorithm: token, from: "{query.key}"}`:                               inQuery,
	} {
		d := describe(t, `{merchant: {from: "{body.shop}"}, signature: `+signature+`}`)
		open, strict := rigFor(t, d, withSecrets(secret)), rigFor(t, d, withSecrets(secret), withScope("main", "16", ""))
		accepted(t, open.check(request))
		accepted(t, strict.send(string(strict.Sample())))
		refused(t, senders.InvalidSignature, rigFor(t, d).check(request))

		kept := quarantined(t, event.WrongScope, strict.check(request))
		require.NotRegexp(t, "hunter2|"+encoded, fmt.Sprint(kept))
		accepted(t, open.endpoint.Recheck(t.Context(), kept))
		refused(t, senders.InvalidSignature, rigFor(t, d).endpoint.Recheck(t.Context(), kept))
		refused(t, senders.InvalidSignature, open.check(post(body, kept.Header[0].Name, kept.Header[0].Value)))
	}
}

func TestExtendsOverridesOnlyWhatItSets(t *testing.T) {
	t.Parallel()
	r := rigFor(t, describe(t, `
		extends: github
		signature: {from: "{header.X-Gitea-Signature}", prefix: ""}
		resource: []
		max_body: 1 KiB`), withSecrets("s"))
	const body = `{"action":"opened","repository":{"id":7}}`
	e := accepted(t, r.check(post(body, "X-Gitea-Signature", hex.EncodeToString(mac("s", body)), "X-GitHub-Event", "issues")))
	require.Equal(t, "issues.opened", e.Type)
	require.Empty(t, e.ResourceID)
	require.Equal(t, 1024, r.MaxBody())
	require.Equal(t, 25<<20, newRig(t, "github").MaxBody())

	tokenOnly := rigFor(t, describe(t, `{extends: stripe, signature: {algorithm: token, from: "{header.Key}"}}`), withSecrets("s"))
	accepted(t, tokenOnly.check(post(`{"id":"1"}`, "Key", "s")))
}

func TestUnsafeOrBrokenDescriptionsAreRefused(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`{id: "{body.id}"}`:                                                                       "sender.signature: a sender needs a signature",
		`{extends: github, signature: []}`:                                                        "sender.signature: a sender needs a signature",
		`{extends: gitub}`:                                                                        `sender.extends: there is no preset "gitub"`,
		`{extends: github, signature: {algorithm: none}}`:                                         `sender.signature.algorithm: "none" is not one of`,
		`{extends: github, signature: {encoding: text}}`:                                          "sender.signature.encoding",
		`{extends: github, signature: {signs: body}}`:                                             "nothing of the body is signed",
		`{extends: stripe, signature: {signs: "{timestamp}"}}`:                                    "nothing of the body is signed",
		`{extends: stripe, signature: {signs: "{body}"}}`:                                         "no signature covers the timestamp",
		`{extends: github, signature: {signs: "{timestamp}{body}"}}`:                              "needs a timestamp section",
		`{extends: github, signature: {from: X-Signature}}`:                                       "write one placeholder",
		`{extends: twilio, signature: {body_sha256: "{header.H}"}}`:                               "header.H is not signed",
		`{signature: {algorithm: basic}, timestamp: {from: "{header.T}"}}`:                        "no signature covers the timestamp",
		`{signature: {algorithm: token}}`:                                                         "say with from",
		`{extends: github, id: body.id}`:                                                          `write "{body.id}"`,
		`{extends: github, id: always}`:                                                           "every event could get the same id",
		`{extends: github, id: "{body.a}{body.b}"}`:                                               "put a separator",
		`{extends: github, id: "{json.id}"}`:                                                      "{json.id} is not a placeholder",
		`{extends: github, id: "{body.id"}`:                                                       "a brace has no partner",
		`{extends: github, id: "{item.id}"}`:                                                      "set batch",
		`{extends: sendgrid, id: "{header.Id}"}`:                                                  "would share an id",
		`{extends: sendgrid, batch: events}`:                                                      "sender.batch",
		`{extends: meta, sequence: "{body.n}"}`:                                                   "set resource",
		`{extends: stripe, timestamp: {unit: days}}`:                                              "sender.timestamp.unit",
		`{extends: stripe, require: {"{body.id}": "("}}`:                                          "not a regular expression",
		`{extends: slack, handshake: {reply: ok}}`:                                                "say with when",
		`{extends: slack, handshake: {when: {"{body.a}": b}, unsigned: true, reply: "{body.c}"}}`: "cannot echo",
	} {
		_, err := senders.NewSource(senders.Config{Sender: describe(t, text), Secrets: []string{"s"}})
		require.ErrorContains(t, err, want, text)
	}
}

func TestConfigErrorsNameTheKey(t *testing.T) {
	t.Parallel()
	edKey := configFor(t, senders.Description{Extends: "confirmo"}).PublicKeys
	for _, test := range []struct {
		preset, field string
		change        func(*senders.Config)
	}{
		{"6mm", "secrets", withSecrets()},
		{"6mm", "secrets", withSecrets("hunter2", " \n")},
		{"svix", "secrets", withSecrets("whsec_hunter2!")},
		{"svix", "secrets", withSecrets("whpk_hunter2")},
		{"confirmo", "secrets", withSecrets("hunter2")},
		{"6mm", "merchant", withScope("main", "", "")},
		{"6mm", "environment", withScope("main", "16", "staging")},
		{"6mm", "public_keys", func(c *senders.Config) { c.PublicKeys = edKey }},
		{"wise", "public_keys", func(c *senders.Config) { c.PublicKeys = edKey }},
		{"wise", "public_keys", func(c *senders.Config) { c.PublicKeys, c.TestKey = nil, "" }},
		{"wise", "test_key_file", func(c *senders.Config) { c.TestKey = "hunter2" }},
		{"confirmo", "jwks_url", func(c *senders.Config) { c.JWKSURL = "http://keys.example.com/?hunter2" }},
		{"square", "public_url", func(c *senders.Config) { c.PublicURL = "/webhooks" }},
		{"6mm", "tolerance", func(c *senders.Config) { c.Tolerance = -1 }},
		{"6mm", "on_conflict", func(c *senders.Config) { c.OnConflict = "overwrite" }},
		{"6mm", "verify_token", func(c *senders.Config) { c.VerifyToken = "hunter2" }},
	} {
		config := configFor(t, senders.Description{Extends: test.preset})
		test.change(&config)
		_, err := senders.NewSource(config)
		var configErr *senders.ConfigError
		require.ErrorAs(t, err, &configErr, test.field)
		require.Equal(t, test.field, configErr.Field)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

// FuzzDescription checks that no description that compiles can panic, or accept
// a request that has no credentials.
func FuzzDescription(f *testing.F) {
	for _, name := range senders.Presets() {
		text, _ := senders.PresetYAML(name)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var d senders.Description
		if yaml.UnmarshalWithOptions(text, &d, yaml.Strict()) != nil || !d.Needs().Secret {
			return
		}
		r := rigFor(t, d, withSecrets("user:password"))
		require.Empty(t, r.check(post(string(r.Sample()))).Events)
		if signed, err := r.Sign(r.Sample(), now); err == nil {
			r.check(signed.Request(now))
		}
	})
}

// FuzzRequest checks that no header or body gets past a source's key.
func FuzzRequest(f *testing.F) {
	var rigs []rig
	for _, name := range []string{"stripe", "paddle", "standard-webhooks", "twilio", "adyen", "confirmo"} {
		rigs = append(rigs, newRig(f, name))
	}
	f.Add("t=1,v1=00, v1=,", "1", `{"id":"1"}`)
	f.Add("v1a,AAAA v1,AAAA ;h1=0;ts=9", "-1", "a=b&a=c")
	f.Add("", "", adyenBatch(adyenItem("1", "Shop", "true")))
	f.Fuzz(func(t *testing.T, signature, timestamp, body string) {
		header := http.Header{"Webhook-Id": {"1"}, "Webhook-Timestamp": {timestamp}}
		for _, name := range []string{"Stripe-Signature", "Paddle-Signature", "Webhook-Signature", "X-Twilio-Signature"} {
			header.Set(name, signature)
		}
		request := senders.Request{Method: http.MethodPost, Query: timestamp, Header: header, Body: []byte(body), ReceivedAt: now}
		for _, r := range rigs {
			refused(t, senders.InvalidSignature, r.endpoint.Check(t.Context(), request))
			require.False(t, r.Diagnose(t.Context(), request, nil).Valid)
		}
	})
}

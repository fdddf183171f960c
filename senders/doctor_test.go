package senders_test

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/senders"
)

func TestDoctorNamesTheMistake(t *testing.T) {
	t.Parallel()
	const secret, otherSecret = "whsec_aHVudGVyMmh1bnRlcjI=", "aHVudGVyMw=="
	const body = `{"id":"1","name":"é, <b>/","data":{"n":[1,2]}}`
	source := func(description string) rig {
		return rigFor(t, describe(t, "{extends: "+description+"}"), withSecrets(secret))
	}
	stripe, svix, github, square := source("stripe"), source("svix"), source("github"), source("square")
	confirmo, other := newRig(t, "confirmo"), newRig(t, "6mm", withSecrets(otherSecret), withScope("funds", "16", ""))
	sentAs := func(request senders.Request, body string) senders.Request {
		request.Body = []byte(body)
		return request
	}
	signedAt := func(url string) senders.Request {
		return newRig(t, "square", withSecrets(secret), func(c *senders.Config) { c.PublicURL = url }).sign(body, "Host", "inner.example.com")
	}
	withQuery := square.sign(body)
	withQuery.Query = "added=1"
	unix := strconv.FormatInt(now.Unix(), 10)

	for _, test := range []struct {
		source  rig
		request senders.Request
		cause   senders.Cause
		says    string
	}{
		{svix, source("svix, signature: {secret_encoding: text}").sign(body), senders.CauseSecretEncoding, "as text"},
		{stripe, source("stripe, signature: {secret_encoding: base64}").sign(body), senders.CauseSecretEncoding, "decoded the secret from base64"},
		{stripe, newRig(t, "stripe", withSecrets(otherSecret)).sign(body), senders.CauseOtherSource, `"funds"`},
		{stripe, other.sign(body), senders.CauseOtherSource, `"funds"`},
		{github, post(body, "X-Hub-Signature-256", "sha256="+hex.EncodeToString(mac(secret+"\n", body))), senders.CauseTrailingNewline, "secret"},
		{stripe, sentAs(stripe.sign(body), body+"\r\n"), senders.CauseTrailingNewline, "not signed"},
		{confirmo, sentAs(confirmo.sign(body+"\n"), body), senders.CauseTrailingNewline, "lost"},
		{stripe, sentAs(stripe.sign("{\n}"), "{\r\n}"), senders.CauseBodyRewritten, "line endings"},
		{confirmo, sentAs(confirmo.sign(body), edit(body, `":`, `": `)), senders.CauseBodyRewritten, "re-serialised"},
		{stripe, sentAs(stripe.sign("{\n  \"a\": 1\n}"), `{"a":1}`), senders.CauseBodyRewritten, "two spaces"},
		{stripe, sentAs(stripe.sign(`{"a": "\u00e9:", "b": 1}`), `{"a":"é:","b":1}`), senders.CauseBodyRewritten, "Unicode escapes"},
		{stripe, sentAs(stripe.sign(body), edit(body, "<", `\u003c`)), senders.CauseBodyRewritten, "without escapes"},
		{stripe, sentAs(stripe.sign(`{"a":1,"b":2}`), `{"b":2,"a":1}`), senders.CauseBodyRewritten, "sorted"},
		{svix, source("svix, signature: {encoding: hex}").sign(body), senders.CauseSignatureEncoding, "written in hex"},
		{github, source("github, signature: {encoding: base64}").sign(body), senders.CauseSignatureEncoding, "written in base64"},
		{github, source(`github, signature: {prefix: ""}`).sign(body), senders.CauseScheme, "prefix"},
		{github, source("github, signature: {algorithm: hmac-sha512}").sign(body), senders.CauseScheme, "hmac-sha512"},
		{stripe, post(body, "Stripe-Signature", fmt.Sprintf("t=%s,v1=%x", unix, mac(secret, body))), senders.CauseScheme, "body alone"},
		{stripe, source("stripe, timestamp: {unit: milliseconds}").sign(body), senders.CauseTimestampUnit, "is in milliseconds"},
		{source("linear"), source("linear, timestamp: {unit: seconds}").sign(body), senders.CauseTimestampUnit, "is in seconds"},
		{stripe, post(body, "Stripe-Signature", fmt.Sprintf("t=%s000,v1=%x", unix, mac(secret, unix+"."+body))), senders.CauseTimestampUnit, "signed in seconds"},
		{square, signedAt(publicURL + "/"), senders.CauseURL, publicURL + "/"},
		{square, signedAt("http://inner.example.com/webhooks/test"), senders.CauseURL, "http://inner.example.com"},
		{square, withQuery, senders.CauseURL, "query"},
		{stripe, stripe.signAt(now.Add(-10*time.Minute), body), senders.CauseClock, "10m0s behind"},
		{stripe, stripe.signAt(now.Add(2*time.Hour), body), senders.CauseClock, "time zone"},
		{stripe, newRig(t, "stripe").sign(body), senders.CauseUnknown, "matches none"},
		{stripe, post(body), senders.CauseUnknown, "no signature in header.Stripe-Signature"},
	} {
		diagnosis := test.source.Diagnose(t.Context(), test.request, []*senders.Source{test.source.Source, other.Source})
		require.False(t, diagnosis.Valid, test.says)
		require.Equal(t, test.cause, diagnosis.Cause, "%s: %s", test.says, diagnosis)
		require.Contains(t, diagnosis.String(), test.says)
		require.NotRegexp(t, "aHVudGVy|hunter", diagnosis.String())
		require.NotEqual(t, senders.Accepted, test.source.check(test.request).Refusal, "the guesses leave the source as it was")
	}
}

func TestDoctorIgnoresWhatTheBodySays(t *testing.T) {
	t.Parallel()
	r := newRig(t, "6mm")
	for _, body := range []string{"", "not JSON", edit(transfer, "16", "17")} {
		require.True(t, r.Diagnose(t.Context(), r.sign(body), nil).Valid)
	}
}

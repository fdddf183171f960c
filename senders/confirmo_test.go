package senders_test

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders"
)

const confirmoBody = `{"id":"evt_1","type":"subscription.payment.succeeded","sequence":7,` +
	`"resourceType":"subscription","resourceId":"sub_1","data":{"id":"pay_1"}}`

// keyServer publishes one Ed25519 key, or fails while it has none.
type keyServer struct {
	url     string
	key     atomic.Pointer[ed25519.PrivateKey]
	fetches atomic.Int32
}

func newKeyServer(t *testing.T) *keyServer {
	s := &keyServer{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.fetches.Add(1)
		key := s.key.Load()
		if key == nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		fmt.Fprintf(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","use":"sig","x":%q}]}`, base64.RawURLEncoding.EncodeToString((*key)[32:]))
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func newEd25519() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return key
}

func (s *keyServer) rotate() ed25519.PrivateKey {
	key := newEd25519()
	s.key.Store(&key)
	return key
}

func (s *keyServer) only(c *senders.Config) {
	c.JWKSURL, c.Secrets, c.PublicKeys, c.TestKey = s.url, nil, nil, ""
}

func signV1a(key ed25519.PrivateKey, body string) senders.Request {
	timestamp := strconv.FormatInt(now.Unix(), 10)
	signature := base64.StdEncoding.EncodeToString(ed25519.Sign(key, []byte("msg_1."+timestamp+"."+body)))
	return post(body, "webhook-id", "msg_1", "webhook-timestamp", timestamp, "webhook-signature", "v2,eA== v1a,"+signature)
}

func TestConfirmoDecidesFromTheSignedBody(t *testing.T) {
	t.Parallel()
	server := newKeyServer(t)
	request := signV1a(server.rotate(), confirmoBody)
	headerOf(request).Set("webhook-type", "subscription.canceled")
	headerOf(request).Set("webhook-sequence", "99")
	r := newRig(t, "confirmo", server.only)
	require.Equal(t, event.Event{
		Source: "main", ID: "evt_1", Type: "subscription.payment.succeeded", ResourceType: "subscription", ResourceID: "sub_1",
		Sequence: event.Sequence{Kind: event.Counter, Value: 7}, ReceivedAt: now, Body: request.Body,
	}, accepted(t, r.check(request)))
	require.True(t, r.SecretPath())

	_, err := r.Sign(request.Body, now)
	require.ErrorContains(t, err, "test_key_file")
}

func TestConfirmoSequencesAreExact(t *testing.T) {
	t.Parallel()
	r := newRig(t, "confirmo")
	with := func(sequence string) senders.Verdict { return r.send(strings.Replace(confirmoBody, "7", sequence, 1)) }
	for written, want := range map[string]string{"0": "0", `"12"`: "12", "9223372036854775807": "9223372036854775807", "null": ""} {
		require.Equal(t, want, accepted(t, with(written)).Sequence.String())
	}
	for _, written := range []string{"9223372036854775808", "1.5", "1e3", `"seven"`, "true", "[7]"} {
		quarantined(t, event.Malformed, with(written))
	}
}

func TestAwkwardResourceIDsAreReadWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, "confirmo")
	with := func(id string) senders.Verdict { return r.send(strings.Replace(confirmoBody, "sub_1", id, 1)) }
	long := strings.Repeat("x", event.MaxField)
	for written, want := range map[string]string{
		"a b": "a b", "a..b": "a..b", "*": "*", "a:%": "a:%", "é": "é", `\u00e9`: "é", `a\r\nb`: "a\r\nb",
		`\ud83d\ude00`: "😀", `\ufffd`: "\ufffd", long: long,
	} {
		require.Equal(t, want, accepted(t, with(written)).ResourceID)
	}
	quarantined(t, event.Malformed, with(long+"x"))
	quarantined(t, event.Malformed, with(`\ud83d`))
}

func TestUnreadableBodiesAreKeptAsMalformed(t *testing.T) {
	t.Parallel()
	r := newRig(t, "confirmo")
	nested := func(depth int) string {
		return `{"id":"1","data":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	accepted(t, r.send(nested(1000)))
	accepted(t, r.send(`{"id":"1","data":{"id":"2","id":"3"}}`))
	for _, body := range []string{
		"", "text", "[]", "null", "{}", `{"id":""}`, `{"id":null}`, `{"id":true}`, `{"id":{}}`, `{"id":"1"`, `{"id":"1"}{}`, nested(1001),
		`{"id":"1","id":"2"}`, `{"id":null,"id":"2"}`, `{"id":"1","\u0069d":"2"}`, `{"id":"1","ID":"2","id":"3"}`,
	} {
		require.Equal(t, body, string(quarantined(t, event.Malformed, r.send(body)).Body))
	}
}

func TestConfirmoRotationIsSeenAtOnce(t *testing.T) {
	t.Parallel()
	server := newKeyServer(t)
	r := newRig(t, "confirmo", server.only)
	old := server.rotate()
	accepted(t, r.check(signV1a(old, confirmoBody)))
	accepted(t, r.check(signV1a(old, confirmoBody)))
	refused(t, senders.InvalidSignature, r.check(post(confirmoBody)))
	require.EqualValues(t, 1, server.fetches.Load(), "known keys and missing signatures need no fetch")
	accepted(t, r.check(signV1a(server.rotate(), confirmoBody)))
}

func TestASourceDoesNotWaitForItsNeighboursKeys(t *testing.T) {
	t.Parallel()
	down, up := newKeyServer(t), newKeyServer(t)
	live, sandbox := newRig(t, "confirmo", down.only), newRig(t, "confirmo", up.only, withScope("sandbox", "", "test"))
	request := signV1a(up.rotate(), confirmoBody)
	accepted(t, sandbox.check(request))

	both, err := senders.NewEndpoint(live.Source, sandbox.Source)
	require.NoError(t, err)
	require.Equal(t, "sandbox", accepted(t, both.Check(t.Context(), request)).Source)
	require.Zero(t, down.fetches.Load())
}

func TestConfirmoForgeryIsRefusedOnlyAfterAFreshFetch(t *testing.T) {
	t.Parallel()
	server := newKeyServer(t)
	r, forged := newRig(t, "confirmo", server.only), signV1a(newEd25519(), confirmoBody)
	key := server.rotate()
	refused(t, senders.InvalidSignature, r.check(forged))
	require.Equal(t, senders.CauseUnknown, r.Diagnose(t.Context(), forged, nil).Cause)
	require.EqualValues(t, 1, server.fetches.Load())

	server.key.Store(nil)
	refused(t, senders.KeysUnavailable, r.check(forged))
	accepted(t, r.check(signV1a(key, confirmoBody)))
	status, _ := r.KeyStatus()
	require.ErrorContains(t, status.LastError, "502")
	require.Equal(t, 1, status.Keys)

	reloaded := newRig(t, "confirmo", server.only)
	reloaded.InheritKeys(r.Source)
	accepted(t, reloaded.check(signV1a(key, confirmoBody)))

	elsewhere := newRig(t, "confirmo", newKeyServer(t).only)
	elsewhere.InheritKeys(r.Source)
	require.Equal(t, senders.CauseKeysUnavailable, elsewhere.Diagnose(t.Context(), signV1a(key, confirmoBody), nil).Cause)
}

func TestWithdrawnKeyStopsWorking(t *testing.T) {
	t.Parallel()
	server := newKeyServer(t)
	r := newRig(t, "confirmo", server.only, func(c *senders.Config) { c.JWKSRefresh = time.Millisecond })
	request := signV1a(server.rotate(), confirmoBody)
	ctx, stop := context.WithCancel(t.Context())
	var valid []bool
	r.RefreshKeys(ctx, func(err error) {
		require.NoError(t, err)
		if valid = append(valid, r.Diagnose(ctx, request, nil).Valid); len(valid) == 2 {
			stop()
		}
		server.rotate()
	})
	stop()
	require.Equal(t, []bool{true, false}, valid)
}

func TestTestKeyWorksWhileTheJWKSIsDown(t *testing.T) {
	t.Parallel()
	server := newKeyServer(t)
	r := newRig(t, "confirmo", func(c *senders.Config) { c.JWKSURL, c.PublicKeys = server.url, nil })
	accepted(t, r.send(confirmoBody))
	require.Zero(t, server.fetches.Load())
}

func TestStandardWebhooksTakesEachKindOfKey(t *testing.T) {
	t.Parallel()
	server := newKeyServer(t)
	key := server.rotate()
	whpk := func(c *senders.Config) {
		c.PublicKeys = []string{"whpk_" + base64.StdEncoding.EncodeToString(key[32:])}
	}
	for _, keys := range []func(*senders.Config){server.only, whpk} {
		e := accepted(t, newRig(t, "standard-webhooks", keys).check(signV1a(key, `[1, 2]`)))
		require.Equal(t, event.Event{Source: "main", ID: "msg_1", ReceivedAt: now, Body: []byte(`[1, 2]`)}, e)
	}
	refused(t, senders.InvalidSignature, newRig(t, "standard-webhooks").check(signV1a(key, `{}`)))
}

func TestStandardWebhooksTakesSvixHeaders(t *testing.T) {
	t.Parallel()
	r := newRig(t, "standard-webhooks")
	signed := headerOf(r.sign(`{}`, "webhook-id", "msg_1"))
	request := post(`{}`, "svix-id", "msg_1", "svix-timestamp", signed.Get("webhook-timestamp"),
		"svix-signature", strings.Repeat("v1,AAAA ", 20)+signed.Get("webhook-signature"))
	require.Equal(t, "msg_1", accepted(t, r.check(request)).ID)

	headerOf(request).Set("webhook-id", "msg_2")
	refused(t, senders.InvalidSignature, r.check(request))
}

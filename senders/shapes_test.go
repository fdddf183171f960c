package senders_test

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders"
)

func TestSlackHandshakes(t *testing.T) {
	t.Parallel()
	r := newRig(t, "slack", withScope("main", "T1", ""))
	const challenge = `{"type":"url_verification","challenge":"<b>abc"}`
	verdict := r.send(challenge)
	require.Equal(t, &senders.Reply{Status: http.StatusOK, ContentType: "text/plain; charset=utf-8", Body: []byte("<b>abc")}, verdict.Reply)
	require.Empty(t, verdict.Events)
	require.Empty(t, verdict.Quarantine)
	refused(t, senders.InvalidSignature, r.check(post(challenge)))
	require.Empty(t, r.check(post("ssl_check=1&token=x")).Reply.Body)
}

func TestMetaHandshakeNeedsTheVerifyToken(t *testing.T) {
	t.Parallel()
	r := newRig(t, "meta", func(c *senders.Config) { c.VerifyToken = "a token\n" })
	get := func(token string) senders.Request {
		return senders.Request{Method: http.MethodGet, Header: headers(), Query: "hub.mode=subscribe&hub.challenge=123&hub.verify_token=" + token}
	}
	require.Equal(t, "123", string(r.check(get("a+token")).Reply.Body))
	refused(t, senders.InvalidSignature, r.check(get("other")))
	refused(t, senders.InvalidSignature, newRig(t, "meta").check(get("")))
	refused(t, senders.MethodNotAllowed, r.check(senders.Request{Method: http.MethodGet, Header: headers()}))
}

func TestWiseTestNotificationIsNotStored(t *testing.T) {
	t.Parallel()
	verdict := newRig(t, "wise", withScope("main", "16", "")).send(`{}`, "X-Test-Notification", "true")
	require.Equal(t, http.StatusOK, verdict.Reply.Status)
	require.Empty(t, verdict.Events)
	require.Empty(t, verdict.Quarantine)
}

func TestWiseCreditIsOneEventWheneverItIsSent(t *testing.T) {
	t.Parallel()
	r := newRig(t, "wise")
	const credit = `{"data":{"resource":{"type":"balance-account","id":1},"amount":5,"post_transaction_balance_amount":10},` +
		`"event_type":"balances#credit","sent_at":"2024-01-01T00:00:00Z"}`
	id := accepted(t, r.send(credit)).ID
	require.Equal(t, id, accepted(t, r.send(edit(credit, "T00", "T01"))).ID)
	require.NotEqual(t, id, accepted(t, r.send(edit(credit, ":10}", ":15}"))).ID)
	require.NotEqual(t, id, accepted(t, r.send(edit(credit, "#credit", "#update"))).ID)
}

func TestFormBodies(t *testing.T) {
	t.Parallel()
	const command = "team_id=T1&command=%2Frefund&channel_id=C1"
	e := accepted(t, newRig(t, "slack").send(command))
	require.Equal(t, fmt.Sprintf("%x /refund T1 C1", sha256.Sum256([]byte(command))), strings.Join([]string{e.ID, e.Type, e.Merchant, e.ResourceID}, " "))
	quarantined(t, event.Malformed, newRig(t, "slack").send(command+"&team_id=T2"))

	github, form := newRig(t, "github"), "payload="+url.QueryEscape(`{"action":"closed","repository":{"id":7}}`)
	e = accepted(t, github.send(form, "X-GitHub-Event", "issues", "X-GitHub-Delivery", "d1"))
	require.Equal(t, "d1 issues.closed 7 "+form, strings.Join([]string{e.ID, e.Type, e.ResourceID, string(e.Body)}, " "))
	quarantined(t, event.Malformed, github.send("Hello"))
	quarantined(t, event.Malformed, github.send("payload=%7B"))
}

func TestTwilioSignsThePublicURL(t *testing.T) {
	t.Parallel()
	r := newRig(t, "twilio", withSecrets("token"))
	check := func(signed, query, body string) senders.Verdict {
		h := hmac.New(sha1.New, []byte("token"))
		h.Write([]byte(signed))
		request := post(body, "X-Twilio-Signature", base64.StdEncoding.EncodeToString(h.Sum(nil)), "X-Forwarded-Host", "proxy.example.com")
		request.Query = query
		return r.endpoint.Check(t.Context(), request)
	}
	verdict := check(publicURL+"?x=1"+"A1A2B+ ", "x=1", "B=%2B+&A=2&A=1&A=2")
	accepted(t, verdict)
	require.Equal(t, "<Response/>", string(verdict.Ack.Body))
	accepted(t, check(publicURL+"Aa;b", "", "A=a;b"))
	accepted(t, check(edit(publicURL, ".com", ".com:443")+"A1", "", "A=1"))
	refused(t, senders.InvalidSignature, check(publicURL+"?x=1"+"A1", "x=2", "A=1"))
	refused(t, senders.InvalidSignature, check(edit(publicURL, "shop.", "proxy.")+"A1", "", "A=1"))

	query := fmt.Sprintf("bodySHA256=%x", sha256.Sum256([]byte(`{"a":1}`)))
	accepted(t, check(publicURL+"?"+query, query, `{"a":1}`))
	accepted(t, r.send(`{"a":1}`))
	refused(t, senders.InvalidSignature, check(publicURL+"?"+query, query, `{"a":2}`))
	refused(t, senders.InvalidSignature, check(publicURL, "", `{"a":2}`))

	r = newRig(t, "twilio", withSecrets("token"), func(c *senders.Config) { c.PublicURL = edit(publicURL, "//", "//user:password@") })
	accepted(t, check(publicURL+"A1", "", "A=1"))
}

func TestSendGridBatch(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sendgrid")
	items := []string{`{"sg_event_id":"a","event":"open"}`, `{ "sg_event_id":"b", "event":"click" }`, `{"event":"bounce"}`}
	verdict := r.send("[" + strings.Join(items, ",\r\n") + "]\r\n")
	require.Len(t, verdict.Events, 3)
	for i, id := range []string{"a", "b", fmt.Sprintf("%x", sha256.Sum256([]byte(items[2])))} {
		require.Equal(t, id, verdict.Events[i].ID)
		require.Equal(t, items[i], string(verdict.Events[i].Body))
	}
	require.Equal(t, items[1], string(verdict.Conflict(verdict.Events[1], 9).Body))

	const ambiguous = `{"sg_event_id":"c","sg_event_id":"d"}`
	mixed := "[" + ambiguous + "," + items[0] + "," + ambiguous + "]"
	verdict = r.send(mixed)
	require.Len(t, verdict.Events, 1)
	require.Len(t, verdict.Quarantine, 1)
	require.Equal(t, mixed, string(verdict.Quarantine[0].Body))
	quarantined(t, event.Malformed, r.send(items[0]))
}

func TestSendGridCustomArgumentsMayResembleItsFields(t *testing.T) {
	t.Parallel()
	e := accepted(t, newRig(t, "sendgrid").send(`[{"Event":"Gala","event":"open","sg_event_id":"a","timestamp":1,"Timestamp":"noon"}]`))
	require.Equal(t, "open", e.Type)
}

// adyenItem signs an item with the key "key", whose hex is 6b6579.
func adyenItem(reference, merchant, success string) string {
	signature := mac("key", reference+"::"+merchant+":a:b:100:EUR:CAPTURE:"+success)
	return fmt.Sprintf(`{"additionalData":{"hmacSignature":%q},"amount":{"currency":"EUR","value":100},"eventCode":"CAPTURE",`+
		`"merchantAccountCode":%q,"merchantReference":"a:b","pspReference":%q,"success":%q}`,
		base64.StdEncoding.EncodeToString(signature), merchant, reference, success)
}

func adyenBatch(items ...string) string {
	return `{"live":"true","notificationItems":[{"NotificationRequestItem":` + strings.Join(items, `},{"NotificationRequestItem":`) + `}]}`
}

func TestAdyenBatchSpansSources(t *testing.T) {
	t.Parallel()
	key := withSecrets(hex.EncodeToString([]byte("key")))
	shop, outlet := newRig(t, "adyen", key, withScope("shop", "Shop", "")), newRig(t, "adyen", key, withScope("outlet", "Outlet", ""))
	endpoint, err := senders.NewEndpoint(shop.Source, outlet.Source)
	require.NoError(t, err)
	items := []string{adyenItem("1", "Shop", "false"), adyenItem("1", "Shop", "true"), adyenItem("2", "Outlet", "true"), adyenItem("3", "Other", "true")}
	verdict := endpoint.Check(t.Context(), post(adyenBatch(items...)))

	require.Len(t, verdict.Events, 3)
	for i, want := range []string{"shop CAPTURE:1:false", "shop CAPTURE:1:true", "outlet CAPTURE:2:true"} {
		require.Equal(t, want, verdict.Events[i].Source+" "+verdict.Events[i].ID)
		require.Equal(t, items[i], string(verdict.Events[i].Body))
	}
	require.Equal(t, event.WrongScope, verdict.Quarantine[0].Reason)
	require.Equal(t, "[accepted]", string(verdict.Ack.Body))
	require.Len(t, newRig(t, "adyen").send(adyenBatch(items...)).Events, 4, "Sign signs every item")
}

func TestAdyenRefusesWhatAConsumerCouldMisread(t *testing.T) {
	t.Parallel()
	r, good := newRig(t, "adyen", withSecrets("6B6579")), adyenItem("1", "Shop", "false")
	accepted(t, r.check(post(adyenBatch(good))))
	for _, body := range []string{
		edit(adyenBatch(good), `"live"`, `"padding":[`+strings.Repeat(`{"a":1},`, 50_000)+`0],"live"`),
		adyenBatch(good, edit(good, "100", "900")),
		adyenBatch(good, "{}"),
		adyenBatch(edit(good, `"false"`, `"false","success":"true"`)),
		adyenBatch(edit(good, `"false"`, `"false","Success":"true"`)),
		adyenBatch(edit(good, `"false"`, `"false","\u0073uccess":"true"`)),
		adyenBatch(edit(good, `"success"`, `"Success"`)),
		adyenBatch(edit(good, `"false"`, `"false","OriginalReference":"9"`)),
		adyenBatch(edit(good, `"false"`, `"false","originalReference":["9"]`)),
		adyenBatch(edit(good, `"false"`, `"false","amount":{"value":900}`)),
		adyenBatch(edit(good, `"false"`, `"false","reason":"a","reason":"b"`)),
		adyenBatch(good + `,"NotificationRequestItem":{}`),
		edit(adyenBatch(good), `]}`, `,{}]}`),
		edit(adyenBatch(good), `]}`, `],"notificationItems":[]}`),
		`{"live":"true","notificationItems":[]}`,
	} {
		refused(t, senders.InvalidSignature, r.check(post(body)))
	}
	// The same signed text, split at other colons.
	quarantined(t, event.Malformed, r.check(post(adyenBatch(edit(good, `"Shop"`, `"Shop:a"`, `"a:b"`, `"b"`)))))
}

func TestGitLabToken(t *testing.T) {
	t.Parallel()
	r := newRig(t, "gitlab", withSecrets("plain-token"))
	require.Equal(t, "k1", accepted(t, r.check(post(`{}`, "X-Gitlab-Token", "plain-token", "Idempotency-Key", "k1"))).ID)
	refused(t, senders.InvalidSignature, r.check(post(`{}`, "X-Gitlab-Token", "plain-toke")))
	refused(t, senders.InvalidSignature, r.check(post(`{}`, "X-Gitlab-Token", "")))
}

func TestShopifyActionIsOneEventPerTopicAndObject(t *testing.T) {
	t.Parallel()
	r := newRig(t, "shopify")
	key := func(body, topic, delivery string) string {
		return accepted(t, r.send(body, "X-Shopify-Topic", topic, "X-Shopify-Event-Id", "e1", "X-Shopify-Webhook-Id", delivery)).Key()
	}
	for _, body := range []string{`{}`, `{"id":1}`, `{"admin_graphql_api_id":"gid://shopify/Order/1"}`} {
		require.Equal(t, key(body, "orders/paid", "1"), key(body, "orders/paid", "2"))
		require.NotEqual(t, key(body, "orders/paid", "1"), key(body, "orders/updated", "3"))
		if other := strings.Replace(body, "1", "2", 1); other != body {
			require.NotEqual(t, key(body, "orders/paid", "1"), key(other, "orders/paid", "4"))
		}
	}
}

func TestBodyHashAsIDDefeatsAReplayUnderANewHeader(t *testing.T) {
	t.Parallel()
	r := rigFor(t, describe(t, `{extends: github, id: "{body_sha256}"}`))
	require.Equal(t, accepted(t, r.send(`{}`, "X-GitHub-Delivery", "1")).ID, accepted(t, r.send(`{}`, "X-GitHub-Delivery", "2")).ID)
}

func TestWrongScopeNamesWhatDiffers(t *testing.T) {
	t.Parallel()
	const body = `{"id":"evt_1","livemode":false}`
	require.Contains(t, newRig(t, "stripe").send(body).Detail, `is for environment "test",`)
	require.Contains(t, newRig(t, "stripe", withScope("main", "acct_1", "test")).send(body).Detail, `is for no merchant in environment "test",`)
}

func TestStripeThinEvent(t *testing.T) {
	t.Parallel()
	r := newRig(t, "stripe", func(c *senders.Config) { c.OrderByTime = true })
	e := accepted(t, r.send(`{"id":"evt_1","livemode":true,"created":"2024-01-01T00:00:00.5Z","related_object":{"type":"meter","id":"mtr_1"}}`))
	require.Equal(t, "live meter mtr_1 1704067200500000", strings.Join([]string{e.Environment, e.ResourceType, e.ResourceID, e.Sequence.String()}, " "))
}

func TestLinearBodyWithoutATimeIsKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, "linear", withSecrets("s"))
	quarantined(t, event.Malformed, r.check(post(`{}`, "Linear-Signature", hex.EncodeToString(mac("s", `{}`)))))
}

func TestMollieTakesAnyOfRepeatedSignatures(t *testing.T) {
	t.Parallel()
	r, signature := newRig(t, "mollie", withSecrets("s")), hex.EncodeToString(mac("s", `{"id":"1"}`))
	accepted(t, r.check(post(`{"id":"1"}`, "X-Mollie-Signature", "sha256=00", "X-Mollie-Signature", "sha256="+signature)))
	accepted(t, r.check(post(`{"id":"1"}`, "X-Mollie-Signature", signature)))
}

// These senders publish no vector, so their documented scheme is spelled out.
func TestSchemesWithoutAVector(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"btcpay": "Btcpay-Sig: sha256=", "checkout": "Cko-Signature: ", "lemonsqueezy": "X-Signature: ",
		"linear": "Linear-Signature: ", "meta": "X-Hub-Signature-256: sha256=",
	} {
		r := newRig(t, name, withSecrets("s"))
		body := string(r.Sample())
		header, prefix, _ := strings.Cut(want, ": ")
		accepted(t, r.check(post(body, header, prefix+hex.EncodeToString(mac("s", body)))))
	}
}

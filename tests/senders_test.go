package tests

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/senders"
)

// initSite is a site whose sources `bridge init` wrote.
func initSite(t *testing.T, presets ...string) (*site, string) {
	s := newSite(t, "")
	require.NoError(t, os.Remove(filepath.Join(s.dir, "bridge.yaml")))
	s.run(append([]string{"init"}, presets...)...)
	written, err := os.ReadFile(filepath.Join(s.dir, "bridge.yaml"))
	require.NoError(t, err)
	// A key of our own takes the place of Confirmo's JWKS, which is on the internet.
	_, public, err := senders.Description{Extends: "confirmo"}.GenerateKey()
	require.NoError(t, err)
	config := strings.Replace(string(written[bytes.Index(written, []byte("sources:")):]),
		"sender: confirmo\n", fmt.Sprintf("sender: confirmo\n    public_keys: %q\n", public), 1)
	s.configure(embeddedNATS + config)
	return s, config
}

func TestEveryPresetFromInitToStream(t *testing.T) {
	t.Parallel()
	s, _ := initSite(t, senders.Presets()...)
	s.serve()
	var stored, listed []string
	for _, name := range senders.Presets() {
		require.Regexp(t, "^200 ", s.run("send", name), name)
	}
	for _, e := range s.events() {
		stored = append(stored, e.Source)
	}
	for _, row := range list[struct{ Name string }](s, "senders") {
		listed = append(listed, row.Name)
	}
	require.Equal(t, senders.Presets(), stored)
	require.Equal(t, senders.Presets(), listed)
}

func TestBatchesBecomeEventsThatAreEachDeduplicated(t *testing.T) {
	t.Parallel()
	s, _ := initSite(t, "sendgrid", "adyen")
	s.serve()
	for _, batch := range []struct{ source, open, item, end string }{
		{"sendgrid", "[", `{"sg_event_id":"%d","event":"open"}`, "]"},
		{"adyen", `{"notificationItems":[`, `{"NotificationRequestItem":{"pspReference":"%d","eventCode":"CAPTURE","success":"true"}}`, "]}"},
	} {
		for _, ids := range [][]any{{1, 2, 1}, {2, 3, 3}} {
			s.write("batch.json", fmt.Sprintf(batch.open+batch.item+","+batch.item+","+batch.item+batch.end, ids...))
			require.Equal(t, batch.source == "adyen", s.run("send", batch.source, "batch.json") == "200 [accepted]\n")
		}
		require.Len(t, s.events("--source", batch.source), 3)
	}
	require.JSONEq(t, `{"sg_event_id":"1","event":"open"}`, *s.events("--id", "1")[0].Text)
}

func TestHandshakesAreAnsweredAndFormsStored(t *testing.T) {
	t.Parallel()
	s, config := initSite(t, "slack", "meta", "twilio")
	s.serve()
	s.write("challenge.json", `{"type":"url_verification","challenge":"abc"}`)
	require.Equal(t, "200 abc\n", s.run("send", "slack", "challenge.json"))

	token := regexp.MustCompile(`verify_token: (\w+)`).FindStringSubmatch(config)[1]
	for given, want := range map[string]string{token: "^200 123$", "wrong": "^401 "} {
		response, err := http.Get(s.url("/webhooks/meta?hub.mode=subscribe&hub.challenge=123&hub.verify_token=" + given))
		require.NoError(t, err)
		answer, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Regexp(t, want, fmt.Sprint(response.StatusCode, " ", string(answer)))
	}
	require.Empty(t, s.events())

	const form = "MessageSid=SM1&Body=caf%C3%A9+au+lait"
	s.write("form", form)
	s.write("json", `{"a":1}`)
	require.Equal(t, "200 <Response/>\n", s.run("send", "twilio", "form"))
	require.Equal(t, "200 <Response/>\n", s.run("send", "twilio", "json"), "the query is signed")
	require.Equal(t, form, *s.events("--resource", "SM1")[0].Text)
}

func TestGitHubsLargestBodyIsStored(t *testing.T) {
	t.Parallel()
	s, _ := initSite(t, "github")
	s.serve()
	body := `{"text":"` + strings.Repeat("x", 25<<20-11) + `"}`
	s.write("push.json", body)
	require.Contains(t, s.run("send", "github", "push.json", "-H", "X-GitHub-Event: push"), "RECEIVED")
	stored := s.events("--type", "push")
	require.Len(t, stored, 1)
	require.True(t, body == *stored[0].Text)
}

func TestPrintedPresetIsAUsersSender(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	copied := strings.ReplaceAll("\n"+s.run("senders", "Stripe"), "\n", "\n    ")
	s.configure(embeddedNATS + "senders:\n  mine:" + copied + "\nsources: {shop: {sender: mine, secrets: s, order_by: time}}")
	s.serve()
	require.Contains(t, s.run("send", "shop"), "RECEIVED")
	require.NotNil(t, s.events()[0].Sequence)
	require.Contains(t, s.fail("senders", "strip"), "not a known sender")
}

func TestVerify(t *testing.T) {
	t.Parallel()
	s := newSite(t, "sources: {shop: {sender: stripe, secrets: hunter2}, other: {sender: github, secrets: hunter3}}")
	request := func(secret, signed, rest string) []string {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte("1700000000." + signed))
		s.write("request", fmt.Sprintf("\ufeffPOST /webhooks/shop HTTP/1.1\r\nStripe-Signature: t=1700000000,v1=%x\r\n%s", mac.Sum(nil), rest))
		return []string{"verify", "--source", "shop", "--request", "request", "--at", "1700000100"}
	}
	require.Regexp(t, "^Valid", s.run(request("hunter2", "not JSON", "Content-Length: 8\r\n\r\nnot JSON\n")...))
	require.Contains(t, s.run(request("hunter2", "{}", "\r\n{}\n")...), "an editor added")
	require.Contains(t, s.fail("verify", "--source", "shop", "--request", "request", "--at", "1700000100000"), "milliseconds")

	for _, test := range []struct{ secret, rest, want string }{
		{"hunter2", "Content-Length: 3\r\n\r\n{}\n", "trailing newline"},
		{"hunter2", "\r\n{ }\n", "re-serialised"},
		{"hunter3", "\r\n{}\n", `another source, "other"`},
		{"hunter4", "\r\n{}", "matches none"},
		{"hunter2", "{}", "not a raw HTTP request"},
	} {
		output := s.fail(request(test.secret, "{}", test.rest)...)
		require.Contains(t, output, test.want)
		require.NotContains(t, output, "hunter")
	}
	require.Contains(t, s.fail(request("hunter2", "{}", "\r\n{}\n")[:5]...), "--at 1700000000")
}

func TestATestEventIsKeptAsideAndTheSenderGoesOn(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+"sources: {shop: {sender: stripe, secrets: s}, chat: {sender: slack, secrets: s}}")
	s.serve()
	s.write("test.json", `{"id":"evt_1","livemode":false,"type":"account.updated"}`)
	require.Equal(t, `200 {"result":"QUARANTINED"}`, strings.TrimSpace(s.run("send", "shop", "test.json")))
	require.Empty(t, s.events())
	require.Contains(t, s.run("quarantine", "list"), "wrong_scope")
	require.Equal(t, "200", strings.TrimSpace(s.run("send", "chat")), "a body would break Slack's modals")
}

func TestSendToATestSourceNeverReachesTheLiveOne(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+"sources: {live: &p {sender: paddle, secrets: s, path: /p}, sim: {<<: *p, environment: test}}")
	s.serve()
	s.write("real.json", `{"event_id":"evt_1"}`)
	require.Contains(t, s.fail("send", "sim", "real.json"), "this event is for live")
	s.run("send", "sim")
	events := s.events()
	require.Len(t, events, 1)
	require.Equal(t, "sim", events[0].Source)
}

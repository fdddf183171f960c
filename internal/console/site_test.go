package console_test

import (
	"context"
	"encoding/json"
	"errors"
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/sandbox"
)

const patience = time.Minute

// site is a whole bridge, and an operator who knows its token.
type site struct {
	*sandbox.Sandbox
	t                *testing.T
	base, link       string
	token, logFile   string
	repaired         atomic.Bool // whether the ledger's handler works again
	replayedToLedger atomic.Int64
}

func newSite(t *testing.T) *site {
	s := &site{t: t, logFile: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(s.logFile)
	require.NoError(t, err)
	t.Cleanup(func() { log.Close() })
	s.Sandbox, err = sandbox.Start(t.Context(), t.TempDir(), "", zerolog.New(log))
	require.NoError(t, err)
	t.Cleanup(s.Close)
	s.link, err = s.ConsoleLink()
	require.NoError(t, err)
	s.base, s.token, _ = strings.Cut(s.link, "/signin?token=")
	return s
}

func (s *site) log() string {
	data, err := os.ReadFile(s.logFile)
	require.NoError(s.t, err)
	return string(data)
}

func (s *site) send(source string, body []byte, want string) {
	s.t.Helper()
	s.sendAs(s.Signer(source), source, body, want)
}

func (s *site) sendAs(signer standin.Signer, source string, body []byte, want string) {
	s.t.Helper()
	answer, err := standin.Send(s.t.Context(), s.URL(source), signer, body)
	require.NoError(s.t, err)
	require.Equal(s.t, want, answer.Result)
}

func (s *site) run(config consumers.Config, handler consumers.Handler) {
	require.NoError(s.t, consumers.Create(s.t.Context(), s.Store(), config))
	var running sync.WaitGroup
	running.Go(func() { _ = consumers.Run(s.t.Context(), s.Store(), config, handler) })
	s.t.Cleanup(running.Wait)
}

func (s *site) status(name string) consumers.Status {
	consumer, err := consumers.Open(s.t.Context(), s.Store(), name)
	require.NoError(s.t, err)
	status, err := consumer.Status(s.t.Context())
	require.NoError(s.t, err)
	return status
}

func (s *site) await(name string, condition func(consumers.Status) bool) {
	s.t.Helper()
	require.Eventually(s.t, func() bool { return condition(s.status(name)) }, patience, 10*time.Millisecond)
}

const (
	bigOrder = "18446744073709551615"
	markup   = `"><img src=x onerror="window.hacked=1"><script>window.hacked=1</script>`
)

// newStory returns a site with one of everything:
//
//	events 1-4   subscription sub_7Hq2, of which 3 is stale
//	events 5-8   transfers: 5 is applied, 6 and 7 are dead letters, 8 is retrying
//	event 9      markup in every field, which is a dead letter too
//	quarantine   1 conflicts with event 5, 2 is merchant 17's, 3 has markup
//	refused      1 and 2 are quarantined, 3 has a trailing newline, 4 is at no path
func newStory(t *testing.T) *site {
	s := newSite(t)
	for _, e := range []standin.SubscriptionEvent{
		{ID: "evt_01", Type: "subscription.created", Sequence: 1},
		{ID: "evt_03", Type: "subscription.activated", Sequence: 3},
		{ID: "evt_02", Type: "subscription.payment.succeeded", Sequence: 2, Data: json.RawMessage(`{"amount":49.90,"currency":"EUR"}`)},
		{ID: "evt_04", Type: "subscription.canceled", Sequence: 4},
	} {
		e.ResourceID = "sub_7Hq2"
		s.send(sandbox.Subscriptions, e.Body(), "RECEIVED")
	}
	for _, order := range []uint64{1<<64 - 1, 7001, 7002, 7003} {
		s.send(sandbox.Funds, standin.FundsEvent{OrderID: order}.Body(), "RECEIVED")
	}
	s.send(sandbox.Subscriptions, standin.SubscriptionEvent{ID: markup, Type: markup, ResourceType: markup, ResourceID: markup}.Body(), "RECEIVED")
	s.send(sandbox.Funds, standin.FundsEvent{OrderID: 7001}.Body(), "DUPLICATE")
	s.send(sandbox.Funds, standin.FundsEvent{OrderID: 1<<64 - 1, Amount: "99.00"}.Body(), "CONFLICT")
	s.send(sandbox.Funds, standin.FundsEvent{OrderID: 8001, AgentID: 17}.Body(), "WRONG_SCOPE")
	unescaped := strings.NewReplacer(`\u003c`, "<", `\u003e`, ">").Replace(string(standin.FundsEvent{OrderID: 8002, Event: markup}.Body()))
	s.send(sandbox.Funds, []byte(unescaped), "QUARANTINED")

	body := standin.FundsEvent{OrderID: 9001, FailReason: "secret-in-body"}.Body()
	header := s.SixMM.Sign(body, time.Now())
	header.Set("User-Agent", markup)
	header.Set("Authorization", "Bearer secret-in-header")
	for _, target := range []string{s.URL(sandbox.Funds) + "?key=secret-in-query", s.URL(sandbox.Subscriptions) + "x"} {
		_, err := standin.Post(t.Context(), target, header, append(body, '\n'))
		require.NoError(t, err)
	}

	s.run(consumers.Config{Name: "entitlements", Sources: []string{sandbox.Subscriptions}, Mode: consumers.Latest},
		func(context.Context, *consumers.Delivery) error { return nil })
	s.run(consumers.Config{Name: "ledger", Sources: []string{sandbox.Funds, sandbox.Subscriptions}, Retry: consumers.Retry{Min: time.Hour}}, s.ledger)
	s.await("entitlements", func(s consumers.Status) bool { return s.Handled == 4 && s.Lag == 0 })
	s.await("ledger", func(s consumers.Status) bool { return s.Handled == 5 && s.Dead == 3 && s.Retrying == 1 })
	s.shows("/refused", "not found")
	return s
}

func (s *site) ledger(_ context.Context, d *consumers.Delivery) error {
	switch {
	case d.Replay:
		s.replayedToLedger.Add(1)
	case s.repaired.Load():
	case d.Offset == 6 || d.Offset == 7:
		return consumers.Permanent(errors.New("no account for user-1"))
	case d.Offset == 8:
		return errors.New("the database is restarting")
	case d.Offset == 9:
		return consumers.Permanent(errors.New(markup))
	}
	return nil
}

// answer is a response, with its body read.
type answer struct {
	status  int
	header  http.Header
	cookies []*http.Cookie
	body    string
}

var tags = regexp.MustCompile(`<[^>]*>`)

// text returns what the page's main part says, with single spaces.
func (a answer) text() string {
	_, main, _ := strings.Cut(a.body, "<main")
	main = strings.NewReplacer("<span", "<", "</span>", "").Replace(main)
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllStringFunc(main, func(tag string) string {
		if strings.HasPrefix(tag, "< ") {
			return ""
		}
		return " "
	}))), " ")
}

// request sends a form with the given pairs of header name and value.
func (s *site) request(method, path, form string, header ...string) answer {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.base+path, strings.NewReader(form))
	require.NoError(s.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return answer{response.StatusCode, response.Header, response.Cookies(), string(body)}
}

func (s *site) get(path string) answer {
	s.t.Helper()
	return s.request(http.MethodGet, path, "", "Authorization", "Bearer "+s.token)
}

func (s *site) post(path, form string) answer {
	s.t.Helper()
	return s.request(http.MethodPost, path, form, "Authorization", "Bearer "+s.token)
}

// shows waits until a page has all the given texts. A request is counted just
// after it is answered.
func (s *site) shows(path string, texts ...string) {
	s.t.Helper()
	deadline := time.Now().Add(patience / 4)
	for _, text := range texts {
		for !strings.Contains(s.get(path).text(), text) {
			if time.Now().After(deadline) {
				require.Contains(s.t, s.get(path).text(), text, path)
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// storyPages has every page of the story, by the name of its screenshot.
var storyPages = map[string]string{
	"overview": "/", "events": "/events", "search": "/events?q=8001", "event": "/events/6", "event-markup": "/events/9",
	"resource":        "/resource?source=subscriptions&type=subscription&id=sub_7Hq2",
	"resource-markup": "/resource?" + url.Values{"source": {"subscriptions"}, "type": {markup}, "id": {markup}}.Encode(),
	"search-markup":   "/events?q=" + url.QueryEscape(markup),
	"consumers":       "/consumers", "consumer": "/consumers/ledger", "dead": "/dead",
	"quarantine": "/quarantine", "conflict": "/quarantine/1", "quarantined": "/quarantine/3",
	"refusals": "/refused", "refusal": "/refused/3",
}

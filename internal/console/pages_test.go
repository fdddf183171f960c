package console_test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/sandbox"
	"github.com/bridge/bridge/stream"
)

var (
	rowLink  = regexp.MustCompile(`class="row[^"]*" href="/\w+/(\d+)"`)
	nextLink = regexp.MustCompile(`rel="next" href="([^"]+)"`)
)

// rows returns the numbers that a list's rows lead to, over all its pages.
func (s *site) rows(path string) (numbers []int) {
	s.t.Helper()
	a := s.get(path)
	require.Equal(s.t, http.StatusOK, a.status, a.text())
	for _, match := range rowLink.FindAllStringSubmatch(a.body, -1) {
		number, _ := strconv.Atoi(match[1])
		numbers = append(numbers, number)
	}
	if next := nextLink.FindStringSubmatch(a.body); next != nil {
		numbers = append(numbers, s.rows(html.UnescapeString(next[1]))...)
	}
	return numbers
}

func TestPagesTellTheStory(t *testing.T) {
	t.Parallel()
	s := newStory(t)

	s.shows("/", "Events stored 9", "KiB no limit set", "Dead letters 3", "In quarantine 3",
		"funds received 4 duplicate 1 quarantined 3 refused 1", "subscriptions received 5 duplicate 0")
	require.Regexp(t, `ledger every · funds, subscriptions running 1 \d+ s 1 3 5`, s.get("/").text())
	s.shows("/?period=24+h", "24 h ago", "funds received 4")

	for query, want := range map[string][]int{
		"":                              {9, 8, 7, 6, 5, 4, 3, 2, 1},
		"q=evt_02":                      {3},
		"q=+sub_7Hq2+":                  {4, 3, 2, 1},
		"q=" + bigOrder + "&to=9":       {5},
		"q=%237&to=9":                   {7},
		"source=funds&since=1h":         {8, 7, 6, 5},
		"type=*.payment.*,*.canceled":   {4, 3},
		"until=1h":                      nil,
		"id=transfer:7002:SUCCESS":      {7},
		"resource=sub_7Hq2&from=2&to=3": {3, 2},
	} {
		require.Equal(t, want, s.rows("/events?"+query), query)
	}
	s.shows("/events?q=7001", "ledger dead")
	s.shows("/events?q=8001", "No stored event matches", "Mentioned in quarantine", "wrong scope")
	s.shows("/events?q=9001", "Mentioned in refused requests", "invalid signature")
	require.NotContains(t, s.get("/events?q=900").text(), "Mentioned")
	require.Contains(t, s.get("/events?since=yesterday").text(), `"yesterday" is not a time`)

	s.shows("/events/3", "entitlements stale", "ledger applied", `"amount": 49.90`)
	s.shows("/events/5", `"orderId": `+bigOrder, "entitlements not selected")
	s.shows("/events/6", "ledger dead Given up after attempt 1. no account for user-1")
	s.shows("/events/8", "ledger retrying Attempt 1 failed.", "the database is restarting")
	sent := string(standin.FundsEvent{OrderID: 1<<64 - 1}.Body())
	s.shows("/events/5?view=exact", sent)
	download := s.get("/events/5/body")
	require.Equal(t, sent, download.body)
	require.Equal(t, `attachment; filename="event-5.json"`, download.header.Get("Content-Disposition"))

	require.Equal(t, []int{1, 2, 3, 4}, s.rows(storyPages["resource"]))
	s.shows(storyPages["resource"], "subscription.payment.succeeded stale", "sequence 2, which came after 3")
	require.Equal(t, 1, strings.Count(s.get(storyPages["resource"]).text(), "which came after"))

	require.Equal(t, []int{6, 7, 9}, s.rows("/dead"))
	require.Equal(t, []int{2}, s.rows("/quarantine?reason=wrong_scope"))
	require.Contains(t, html.UnescapeString(s.get("/quarantine/1").body), `<del>  "amount": "10.00",</del><ins>  "amount": "99.00",</ins>`)

	require.Equal(t, []int{4, 3, 2, 1}, s.rows("/refused"))
	s.shows("/refused/3", "401 INVALID_SIGNATURE", "newline", "Authorization")
	s.shows("/refused/4", "404 NOT_FOUND")

	secretPath := s.Config.Sources[sandbox.Subscriptions].Path[0]
	for _, path := range storyPages {
		a := s.get(path)
		require.Equal(t, http.StatusOK, a.status, path)
		for _, banned := range []string{"<img", "<script>", "secret-in-", s.SixMM.Secret, s.token, secretPath} {
			require.NotContains(t, a.body+s.get("/refused/4").body, banned, path)
		}
	}
	for _, path := range []string{"/nope", "/events/99", "/events/x/body", "/quarantine/99", "/refused/99", "/consumers/nope", "/dead?consumer=nope", "/resource"} {
		require.Equal(t, http.StatusNotFound, s.get(path).status, path)
	}

	// A dead letter's event outlives a prune.
	events, err := s.Store().JetStream().Stream(t.Context(), stream.Name)
	require.NoError(t, err)
	below, err := consumers.Release(t.Context(), s.Store(), 8)
	require.NoError(t, err)
	require.NoError(t, events.Purge(t.Context(), jetstream.WithPurgeSequence(below)))
	s.shows("/events/6", "no account for user-1", `"orderId": 7001`)
	s.shows("/quarantine/1", "Event #5, which this contradicts, has been pruned.")
}

func TestEmptyPagesSayWhatToExpect(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.shows("/", "No requests in the last 5 min", "No consumers yet")
	s.shows("/events", "Waiting for the first event", "bridge send subscriptions")
	s.shows("/dead", "No dead letters")
	s.shows("/quarantine", "Nothing in quarantine")
	s.shows("/refused", "Nothing refused")
}

func TestPagesSayWhenTheStoreIsDown(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Store().Close()
	s.send(sandbox.Funds, standin.FundsEvent{OrderID: 1}.Body(), "FAILED")
	s.shows("/", "Events cannot be stored", "refused 1")
	s.shows("/refused/1", "503 FAILED")
	for _, path := range []string{"/events", "/dead", "/consumers", "/quarantine"} {
		require.Equal(t, http.StatusServiceUnavailable, s.get(path).status, path)
	}
}

func TestLongListsArePaged(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var events []event.Event
	var rising, falling, malformed []int
	for i := 1; i <= 70; i++ {
		events = append(events, event.Event{
			Source: sandbox.Funds, ID: fmt.Sprint("e", i), ResourceID: "r", ReceivedAt: time.Now(),
			Sequence: event.Sequence{Kind: event.Counter, Value: int64(100 - i)},
		})
		q := event.Quarantined{Source: sandbox.Funds, ID: fmt.Sprint(i), Reason: event.WrongScope}
		if i%20 == 1 {
			q.Reason, malformed = event.Malformed, append([]int{i}, malformed...)
		}
		require.NoError(t, s.Store().Quarantine(t.Context(), q))
		rising, falling = append(rising, i), append([]int{i}, falling...)
	}
	_, err := s.Store().AppendAll(t.Context(), events)
	require.NoError(t, err)
	s.run(consumers.Config{Name: "broken", Sources: []string{sandbox.Funds}}, func(context.Context, *consumers.Delivery) error {
		return consumers.Permanent(errors.New("broken"))
	})
	s.await("broken", func(s consumers.Status) bool { return s.Dead == 70 })

	require.Equal(t, falling, s.rows("/events"))
	require.Equal(t, falling, s.rows("/quarantine"))
	require.Equal(t, malformed, s.rows("/quarantine?reason=malformed"))
	require.Equal(t, rising, s.rows("/dead"))
	for range 40 {
		s.sendAs(standin.SixMM{Secret: "another"}, sandbox.Funds, nil, "INVALID_SIGNATURE")
	}
	s.shows("/refused/40", "none of the usual mistakes fits")
	require.Equal(t, falling[30:], s.rows("/refused"))
	const timeline = "/resource?source=funds&id=r"
	require.Equal(t, rising, s.rows(timeline))
	second := html.UnescapeString(nextLink.FindStringSubmatch(s.get(timeline).body)[1])
	s.shows(second, "#31 · sequence 69, which came after 99")
}

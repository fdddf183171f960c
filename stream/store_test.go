package stream_test

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

var noon = time.Date(2026, 5, 29, 12, 0, 0, 0, time.UTC)

func sample(id string) event.Event {
	return event.Event{Source: "shop", ID: id, Type: "paid", ResourceType: "order", ResourceID: "o1", ReceivedAt: noon, Body: []byte(`{"id":"` + id + `"}`)}
}

func collect[T any](t *testing.T, items iter.Seq2[T, error]) []T {
	t.Helper()
	var all []T
	for item, err := range items {
		require.NoError(t, err)
		all = append(all, item)
	}
	return all
}

func mustAppend(t *testing.T, store *stream.Store, e event.Event) event.Receipt {
	t.Helper()
	receipt, err := store.Append(t.Context(), e)
	require.NoError(t, err)
	return receipt
}

// appendAll appends events at once, spread over stores.
func appendAll(t *testing.T, events []event.Event, stores ...*stream.Store) []event.Receipt {
	t.Helper()
	receipts := make([]event.Receipt, len(events))
	var group sync.WaitGroup
	for i, e := range events {
		group.Go(func() {
			var err error
			receipts[i], err = stores[i%len(stores)].Append(t.Context(), e)
			assert.NoError(t, err)
		})
	}
	group.Wait()
	return receipts
}

func TestHostileTextIsStoredDistinctAndWhole(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	var want []event.Event
	for i, text := range []string{
		"a b", "a.b", "a_b", "a..b", "a%2Eb", "*", ">", "é", "a\r\nNats-Rollup: all", " a", "a ", "%", "\x00\xff",
		"Nats-Msg-Id:x", strings.Repeat("x", 5000), strings.Repeat("x", 4999), strings.Repeat("\xff", event.MaxField),
	} {
		e := event.Event{
			Source: "shop", ID: text, Type: text, ResourceType: text, ResourceID: text, ReceivedAt: noon,
			Merchant: text[:min(len(text), event.MaxScope)], Environment: text[:min(len(text), event.MaxScope)],
			Sequence: event.Sequence{Kind: event.SequenceKind(i % 3), Value: int64(i%3) * (1<<62 - 1)},
			Body:     []byte("😀 \\ud83d\\ude00 " + text),
		}
		e.Offset = mustAppend(t, s.Store, e).Offset
		require.Equal(t, event.Repeated, mustAppend(t, s.Store, e).Outcome)
		want = append(want, e)
	}
	require.Equal(t, want, collect(t, s.Events(t.Context(), stream.Filter{})))
	for _, e := range want {
		require.Equal(t, []event.Event{e}, collect(t, s.Events(t.Context(), stream.Filter{ResourceID: e.ResourceID})))
	}
	info, err := s.Info(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, len(want), info.State.NumSubjects)
}

func TestRepeatsAndConflictsAreFoundAfterARestart(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	require.Equal(t, event.Receipt{Outcome: event.Stored, Offset: 1}, mustAppend(t, s.Store, sample("a")))
	s.Stop()
	_, err := s.Append(t.Context(), sample("b"))
	require.Error(t, err)
	s.Start()

	other := sample("a")
	other.Body, other.ResourceID = []byte("{}"), "o2"
	require.Equal(t, event.Receipt{Outcome: event.Repeated, Offset: 1}, mustAppend(t, s.Dial(), sample("a")))
	require.Equal(t, event.Receipt{Outcome: event.Conflicting, Offset: 1}, mustAppend(t, s.Dial(), other))
	require.Equal(t, event.Receipt{Outcome: event.Stored, Offset: 2}, mustAppend(t, s.Store, sample("b")))
}

func TestEachOfABurstGetsItsOwnReceipt(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	// The second connection knows none of these, so they slip into its batches.
	var old, burst []event.Event
	for i := range 1500 {
		burst = append(burst, sample(fmt.Sprint(i)), sample(fmt.Sprint(i)), sample(fmt.Sprint(i)))
		if i%5 == 0 {
			old = append(old, sample(fmt.Sprint(i)))
		}
	}
	appendAll(t, old, s.Store)
	receipts := appendAll(t, burst, s.Dial(), s.Dial())

	stored := collect(t, s.Events(t.Context(), stream.Filter{}))
	require.Len(t, stored, 1500)
	outcomes := map[event.Outcome]int{}
	for i, receipt := range receipts {
		outcomes[receipt.Outcome]++
		require.Equal(t, burst[i].ID, stored[receipt.Offset-1].ID)
	}
	require.Equal(t, map[event.Outcome]int{event.Stored: 1200, event.Repeated: 3300}, outcomes)
}

func TestFullStreamRefusesAndKeepsWhatItHas(t *testing.T) {
	t.Parallel()
	s := streamtest.NewWith(t, stream.Settings{MaxBytes: 16 << 10})
	var mu sync.Mutex
	var accepted, refused []string
	var group sync.WaitGroup
	for i := range 300 {
		group.Go(func() {
			_, err := s.Append(t.Context(), sample(fmt.Sprint(i)))
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				accepted = append(accepted, fmt.Sprint(i))
			} else {
				assert.ErrorContains(t, err, "maximum bytes")
				refused = append(refused, fmt.Sprint(i))
			}
		})
	}
	group.Wait()
	require.NotEmpty(t, accepted)
	require.ElementsMatch(t, accepted, ids(collect(t, s.Events(t.Context(), stream.Filter{}))))

	_, err := stream.Provision(t.Context(), s.JetStream(), stream.Settings{MaxBytes: 1 << 10})
	require.ErrorContains(t, err, "would refuse every event")
	_, err = stream.Provision(t.Context(), s.JetStream(), stream.Settings{MaxBytes: -1})
	require.NoError(t, err)
	require.Equal(t, event.Stored, mustAppend(t, s.Store, sample(refused[0])).Outcome)
}

func ids(events []event.Event) []string {
	var all []string
	for _, e := range events {
		all = append(all, e.ID)
	}
	return all
}

func TestFilters(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	now := time.Now()
	for _, e := range []event.Event{
		{Source: "a", ID: "1", Type: "x.y", ResourceType: "t", ResourceID: "r", ReceivedAt: now.Add(-time.Hour)},
		{Source: "b", ID: "2", Type: "x.z", ResourceType: "u", ResourceID: "r", ReceivedAt: now.Add(-time.Minute)},
		{Source: "a", ID: "3", Type: "w", ReceivedAt: now},
	} {
		mustAppend(t, s.Store, e)
	}
	for want, filter := range map[string]stream.Filter{
		"1 2 3": {Sources: []string{"a", "b", "a"}},
		"1 3":   {Sources: []string{"a"}},
		"1 2":   {Types: event.Types{"x.*"}},
		"2":     {ResourceType: "u", ResourceID: "r"},
		"2 3":   {Since: now.Add(-2 * time.Minute)},
		"1":     {To: 1},
		"3":     {From: 3},
		"":      {Sources: []string{"*"}},
	} {
		require.Equal(t, want, strings.Join(ids(collect(t, s.Events(t.Context(), filter))), " "))
	}
	info, err := s.Info(t.Context())
	require.NoError(t, err)
	require.Zero(t, info.State.Consumers, "a finished scan leaves no consumer")
}

func TestFollowOutlastsARestart(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	mustAppend(t, s.Store, sample("before"))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var seen []string
	for e, err := range s.Events(ctx, stream.Filter{Follow: true}) {
		switch {
		case err != nil:
			require.ErrorIs(t, err, context.Canceled)
		case e.ID == "before":
			s.Stop()
			s.Start()
			mustAppend(t, s.Store, sample("after"))
		default:
			cancel()
		}
		seen = append(seen, e.ID)
	}
	require.Equal(t, []string{"before", "after", ""}, seen)
}

func TestQuarantineKeepsEachBodyOnce(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	q := event.Quarantined{
		Source: "shop", Reason: event.Conflict, Detail: "other body", ID: "a b", Type: "paid", Original: 7, ReceivedAt: noon,
		Query: "a=b", Header: []event.Field{{Name: "X-Sig", Value: "v1: é"}, {Name: "X-Sig", Value: ""}}, Body: []byte("one"),
	}
	other := event.Quarantined{Source: "shop", Reason: event.Malformed, ReceivedAt: noon, Body: []byte("two")}
	for _, item := range []event.Quarantined{q, other, q, other} {
		require.NoError(t, s.Quarantine(t.Context(), item))
	}
	q.Offset, other.Offset = 1, 2
	require.Equal(t, []event.Quarantined{q, other}, collect(t, s.QuarantineList(t.Context(), stream.QuarantineFilter{})))
	require.Equal(t, []event.Quarantined{other}, collect(t, s.QuarantineList(t.Context(), stream.QuarantineFilter{Reason: event.Malformed})))

	require.NoError(t, s.DropQuarantined(t.Context(), 1))
	require.ErrorIs(t, s.DropQuarantined(t.Context(), 1), stream.ErrNotFound)
	require.NoError(t, s.Quarantine(t.Context(), q))
	again, err := s.Quarantined(t.Context(), 3)
	require.NoError(t, err)
	require.Equal(t, q.Body, again.Body)
}

func TestProvisionNeverWeakensUnasked(t *testing.T) {
	t.Parallel()
	s := streamtest.NewWith(t, stream.Settings{DedupWindow: 720 * time.Hour, MaxBytes: 1 << 30})
	provision := func(settings stream.Settings) jetstream.StreamConfig {
		store, err := stream.Provision(t.Context(), s.JetStream(), settings)
		require.NoError(t, err)
		info, err := store.Info(t.Context())
		require.NoError(t, err)
		return info.Config
	}
	config := provision(stream.Settings{})
	require.Equal(t, 720*time.Hour, config.Duplicates)
	require.EqualValues(t, 1<<30, config.MaxBytes)
	require.Equal(t, time.Second, provision(stream.Settings{DedupWindow: time.Second}).Duplicates)
	require.Equal(t, stream.DefaultDedupWindow, provision(stream.Settings{}).Duplicates)
}

func TestProvisionRefusesAStreamThatLosesEvents(t *testing.T) {
	t.Parallel()
	js := streamtest.New(t).JetStream()
	for want, config := range map[string]jetstream.StreamConfig{
		"in memory":            {Storage: jetstream.MemoryStorage},
		"persist_mode":         {PersistMode: jetstream.AsyncPersistMode},
		"Interest retention":   {Retention: jetstream.InterestPolicy},
		"max_msgs_per_subject": {MaxMsgsPerSubject: 1},
		"max_age of 1h":        {MaxAge: time.Hour},
		`format "2"`:           {Metadata: map[string]string{"bridge.format": "2"}},
	} {
		require.NoError(t, js.DeleteStream(t.Context(), stream.Name))
		config.Name, config.Subjects = stream.Name, []string{"webhooks.>"}
		_, err := js.CreateStream(t.Context(), config)
		require.NoError(t, err)
		_, err = stream.Provision(t.Context(), js, stream.Settings{})
		require.ErrorContains(t, err, want)
	}
}

func TestEventsOfOneRequestKeepTheirOrder(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	var events []event.Event
	for i := range 1100 {
		events = append(events, sample(fmt.Sprint(i)))
	}
	receipts, err := s.AppendAll(t.Context(), append(events, sample("7")))
	require.NoError(t, err)
	require.Equal(t, event.Receipt{Outcome: event.Stored, Offset: 8}, receipts[7])
	require.Equal(t, event.Receipt{Outcome: event.Repeated, Offset: 8}, receipts[1100])
	require.Equal(t, ids(events), ids(collect(t, s.Events(t.Context(), stream.Filter{}))))
}

func TestKnownEventsInARequestLeaveTheOthersOneBatch(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	var events []event.Event
	for i := range 50 {
		events = append(events, sample(fmt.Sprint(i)))
	}
	mustAppend(t, s.Store, events[30])
	receipts, err := s.AppendAll(t.Context(), events)
	require.NoError(t, err)
	require.Equal(t, []event.Receipt{
		{Outcome: event.Stored, Offset: 31}, {Outcome: event.Repeated, Offset: 1}, {Outcome: event.Stored, Offset: 32},
	}, receipts[29:32])

	stored, err := s.JetStream().Stream(t.Context(), stream.Name)
	require.NoError(t, err)
	last, err := stored.GetMsg(t.Context(), 50)
	require.NoError(t, err)
	require.Equal(t, "49", last.Header.Get("Nats-Batch-Sequence"))
}

func TestScanOutlastsAConsumerThatFallsSilent(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	events := make([]event.Event, 2000)
	for i := range events {
		events[i] = sample(fmt.Sprint(i))
	}
	_, err := s.AppendAll(t.Context(), events)
	require.NoError(t, err)
	source, err := s.JetStream().Stream(t.Context(), stream.Name)
	require.NoError(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var read []event.Event
	for e, err := range s.Events(ctx, stream.Filter{}) {
		require.NoError(t, err)
		if read = append(read, e); len(read) == 1 {
			_, err := source.PauseConsumer(ctx, <-source.ConsumerNames(ctx).Name(), time.Now().Add(time.Hour))
			require.NoError(t, err)
		}
	}
	require.Equal(t, ids(events), ids(read))
}

package lookup

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

var epoch = time.Date(2026, 5, 29, 8, 0, 0, 0, time.UTC)

// sample returns the event for an offset. Some have odd types or no resource.
func sample(prefix string, offset int) event.Event {
	e := event.Event{
		Source: []string{"funds", "plans"}[offset%2], ID: fmt.Sprint(prefix, offset), Type: fmt.Sprint("payment.", offset%7),
		ResourceType: "order", ResourceID: fmt.Sprint(offset % 1000), Offset: uint64(offset),
		ReceivedAt: epoch.Add(time.Duration(offset) * 100 * time.Microsecond),
	}
	switch offset % 500 {
	case 1:
		e.Type = strings.Repeat("long", 100)
	case 2:
		e.Type = "odd \n\xff%"
	case 3:
		e.ResourceType, e.ResourceID = "", ""
	}
	return e
}

// fill stores count samples in an empty stream and tells x, if there is one.
func fill(t *testing.T, store *stream.Store, x *Indexer, prefix string, count int) (all []event.Event) {
	for i := range count {
		all = append(all, sample(prefix, i+1))
	}
	for events := range slices.Chunk(all, 1000) {
		receipts, err := store.AppendAll(t.Context(), events)
		require.NoError(t, err)
		if x != nil {
			x.Note(events, receipts)
		}
	}
	return all
}

func offsets(t *testing.T, events iter.Seq2[event.Event, error]) (found []uint64) {
	for e, err := range events {
		require.NoError(t, err)
		found = append(found, e.Offset)
	}
	return found
}

func openStream(t *testing.T, store *stream.Store, name string) jetstream.Stream {
	s, err := store.JetStream().Stream(t.Context(), name)
	require.NoError(t, err)
	return s
}

// received counts the messages that the store's connection gets during do.
func received(store *stream.Store, do func()) uint64 {
	before := store.JetStream().Conn().Stats().InMsgs
	do()
	return store.JetStream().Conn().Stats().InMsgs - before
}

func TestAnswersAreTheSameWithAndWithoutTheIndex(t *testing.T) {
	t.Parallel()
	store := streamtest.New(t).Store
	all := fill(t, store, nil, "evt", 2*segmentSize+50)
	require.NoError(t, openStream(t, store, stream.Name).DeleteMsg(t.Context(), 1007))
	all = slices.Delete(all, 1006, 1007)
	_, err := store.JetStream().Publish(t.Context(), "webhooks.funds.order.7", []byte("not an event"))
	require.NoError(t, err)

	check := func() {
		for _, q := range []Query{
			{Filter: stream.Filter{ID: "evt2049"}},
			{Filter: stream.Filter{ResourceID: "7"}, NewestFirst: true},
			{Filter: stream.Filter{ResourceType: "_event", ResourceID: "evt503"}},
			{Filter: stream.Filter{Types: event.Types{"long*", "odd \n\xff%"}}},
			{Filter: stream.Filter{Sources: []string{"plans"}, Types: event.Types{"*.3"}, From: 100, To: 2300}},
			{Filter: stream.Filter{Since: all[2040].ReceivedAt, Until: all[2055].ReceivedAt}, NewestFirst: true},
			{Filter: stream.Filter{From: 4090}, NewestFirst: true},
			{Text: "120"}, {Text: "#2048"}, {Text: "evt4100"},
		} {
			var want []uint64
			for _, e := range all {
				if q.Match(e) {
					want = append(want, e.Offset)
				}
			}
			if q.NewestFirst {
				slices.Reverse(want)
			}
			require.NotEmpty(t, want, "%+v", q)
			require.Equal(t, want, offsets(t, Events(t.Context(), store, q)), "%+v", q)
		}
	}
	check()
	require.NoError(t, NewIndexer(store).Update(t.Context()))
	check()
	require.Equal(t, []uint64{120, 1120, 2120, 3120, 4120}, offsets(t, Events(t.Context(), store, Query{Text: "120"})))
	require.Equal(t, []uint64{2048}, offsets(t, Events(t.Context(), store, Query{Text: "#2048"})))

	info, err := store.Info(t.Context())
	require.NoError(t, err)
	_, err = store.JetStream().Publish(t.Context(), subject(store.Names(), info, 1), []byte("damage"))
	require.NoError(t, err)
	require.Equal(t, []uint64{2049}, offsets(t, Events(t.Context(), store, Query{Text: "evt2049"})))
}

func TestNeitherIndexingNorLookUpReadsTheEventsBack(t *testing.T) {
	t.Parallel()
	server := streamtest.New(t)
	store, x := server.Store, NewIndexer(server.Store)
	require.NoError(t, x.Update(t.Context()))
	fill(t, store, x, "evt", 2*segmentSize+10)
	require.Less(t, received(store, func() { require.NoError(t, x.Update(t.Context())) }), uint64(50))
	require.Len(t, x.drafts, 1)

	// The index outlives restarts and changes of the stream's settings.
	for _, window := range []time.Duration{time.Hour, 2 * time.Hour} {
		_, err := stream.Provision(t.Context(), store.JetStream(), stream.Settings{DedupWindow: window})
		require.NoError(t, err)
		server.Stop()
		server.Start()
	}
	require.Less(t, received(store, func() {
		require.NoError(t, NewIndexer(store).Update(t.Context()))
		require.Equal(t, []uint64{77}, offsets(t, Events(t.Context(), store, Query{Text: "evt77"})))
		moment := stream.Filter{Since: sample("", 77).ReceivedAt, Until: sample("", 78).ReceivedAt}
		require.Equal(t, []uint64{77}, offsets(t, Events(t.Context(), store, Query{Filter: moment, NewestFirst: true})))
	}), uint64(100))
}

func TestIndexFollowsTheStream(t *testing.T) {
	t.Parallel()
	store := streamtest.New(t).Store
	js, x := store.JetStream(), NewIndexer(store)
	segments := func() uint64 {
		require.NoError(t, x.Update(t.Context()))
		return openStream(t, store, StreamName).CachedInfo().State.Msgs
	}
	require.NoError(t, x.Update(t.Context()))
	fill(t, store, x, "old", 2*segmentSize+1)
	require.EqualValues(t, 2, segments())

	require.NoError(t, openStream(t, store, stream.Name).Purge(t.Context(), jetstream.WithPurgeSequence(segmentSize+5)))
	require.EqualValues(t, 1, segments(), "a prune trims it")

	require.NoError(t, js.DeleteStream(t.Context(), StreamName))
	x.audited = x.audited.Add(-auditInterval)
	require.EqualValues(t, 1, segments(), "it is rebuilt")

	// Recorded now, the old mark cannot reach the new ledger and make it skip offsets.
	require.NoError(t, store.RecordMarks(t.Context()))
	_, err := store.Ledger().Read(t.Context())
	require.NoError(t, err)
	require.NoError(t, js.DeleteStream(t.Context(), stream.Name))
	require.NoError(t, js.DeleteStream(t.Context(), stream.LedgerName))
	replaced, err := stream.Provision(t.Context(), js, stream.Settings{})
	require.NoError(t, err)
	fill(t, replaced, nil, "new", 2*segmentSize+1)
	find := Query{Text: "new3000"}
	require.Equal(t, []uint64{3000}, offsets(t, Events(t.Context(), store, find)), "the old index is not believed")
	require.EqualValues(t, 2, segments())
	require.Equal(t, []uint64{3000}, offsets(t, Events(t.Context(), store, find)))
}

func TestSegmentRulesOutOnlyWhatItKnows(t *testing.T) {
	t.Parallel()
	s := new(segment)
	for offset := 1; offset <= 300; offset++ {
		s.add(event.Event{Offset: uint64(offset), Type: fmt.Sprint("type", offset)})
	}
	s, err := decodeSegment(s.encode())
	require.NoError(t, err)
	got := s.candidates(Query{Filter: stream.Filter{Types: event.Types{"type2"}}}, 1, 302)
	require.Equal(t, []uint64{2, maxKinds + 1}, got[:2], "kinds past the limit are candidates")
	require.Equal(t, []uint64{301, 302}, got[len(got)-2:], "so are slots that a scan did not reach")
}

func FuzzDecodeSegment(f *testing.F) {
	s := new(segment)
	s.add(sample("evt", 2))
	f.Add(s.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := decodeSegment(data); err == nil {
			require.LessOrEqual(t, len(s.candidates(Query{}, 1, segmentSize)), segmentSize)
		}
	})
}

func BenchmarkNote(b *testing.B) {
	x, events, receipts := NewIndexer(nil), []event.Event{sample("evt", 10)}, []event.Receipt{{Outcome: event.Stored}}
	for b.Loop() {
		receipts[0].Offset++
		x.Note(events, receipts)
	}
}

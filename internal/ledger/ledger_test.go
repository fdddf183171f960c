package ledger_test

import (
	"math"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

func read(t *testing.T, store *stream.Store) *ledger.State {
	t.Helper()
	state, err := store.Ledger().Read(t.Context())
	require.NoError(t, err)
	return state
}

func ledgerStream(t *testing.T, store *stream.Store) jetstream.Stream {
	t.Helper()
	s, err := store.JetStream().Stream(t.Context(), stream.LedgerName)
	require.NoError(t, err)
	return s
}

func TestEntriesOfSeveralProcessesCombine(t *testing.T) {
	t.Parallel()
	s, ctx := streamtest.New(t), t.Context()
	one, two := s.Ledger(), s.Dial().Ledger()
	require.NoError(t, one.RecordMark(ctx, ledger.Events, 90))
	require.NoError(t, two.RecordMark(ctx, ledger.Events, 80))
	require.NoError(t, one.Record(ctx, ledger.Events, ledger.Account{Recovered: offsets.Of(11)}))
	require.NoError(t, two.Record(ctx, ledger.Events, ledger.Account{Missing: offsets.Between(10, 14), Removed: offsets.Of(50)}))
	require.NoError(t, one.Record(ctx, ledger.Events, ledger.Account{Accepted: offsets.Of(14)}))
	require.NoError(t, two.RecordPruned(ctx, ledger.Events, 13))
	require.NoError(t, one.RecordFinished(ctx, "billing", offsets.Of(10)))

	state := read(t, s.Store)
	require.EqualValues(t, 90, state.Events.Mark)
	require.Equal(t, offsets.Of(10, 12, 13), state.Events.Lost(), "a prune forgives no loss")
	require.Equal(t, offsets.Set{{From: 15, To: 49}, {From: 51, To: 90}}, state.Events.Expected(90))
	require.Equal(t, offsets.Of(12, 13), state.Missed("billing"))
	require.Equal(t, []string{"3 events lost, at offsets 10, 12 to 13"}, state.Losses())

	require.NoError(t, two.Forget(ctx, "billing"))
	require.Equal(t, offsets.Of(10, 12, 13), read(t, s.Store).Missed("billing"))
	require.Equal(t, offsets.Of(12, 13), state.Missed("billing"), "a state that was read does not change")
}

func TestTheFloorOutlivesTheLossOfAnEntry(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	require.NoError(t, s.Ledger().RecordPruned(t.Context(), ledger.Events, 500))
	entries := ledgerStream(t, s.Store)
	require.NoError(t, entries.DeleteMsg(t.Context(), entries.CachedInfo().State.LastSeq))
	require.EqualValues(t, 500, read(t, s.Dial()).Events.Floor)
}

func TestCompactionKeepsEverySetAndBoundsTheStream(t *testing.T) {
	t.Parallel()
	s, ctx := streamtest.New(t), t.Context()
	var scattered, dropped offsets.Set
	for offset := range uint64(100_000) {
		scattered.Append(2*offset + 1)
	}
	require.NoError(t, s.Ledger().Record(ctx, ledger.Events, ledger.Account{Missing: scattered}))
	for offset := range uint64(400) {
		dropped.Append(3*offset + 1)
		require.NoError(t, s.Ledger().Record(ctx, ledger.Quarantine, ledger.Account{Removed: offsets.Of(3*offset + 1)}))
	}
	require.NoError(t, s.Ledger().Compact(ctx))
	compacted := ledgerStream(t, s.Store).CachedInfo().State
	require.Less(t, compacted.Msgs, uint64(130))
	require.NoError(t, s.Ledger().Compact(ctx))
	require.Equal(t, compacted.LastSeq, ledgerStream(t, s.Store).CachedInfo().State.LastSeq, "it is not due again")

	state := read(t, s.Dial())
	require.Equal(t, scattered, state.Events.Missing)
	require.Equal(t, dropped, state.Quarantine.Removed)
}

func TestALedgerThatWasReplacedIsReadAnew(t *testing.T) {
	t.Parallel()
	s, ctx := streamtest.New(t), t.Context()
	require.NoError(t, s.Ledger().RecordProblem(ctx, "old", "damaged"))
	require.Len(t, read(t, s.Store).Problems, 1)
	require.NoError(t, s.JetStream().DeleteStream(ctx, stream.LedgerName))
	other := s.Dial().Ledger()
	for range 20 {
		require.NoError(t, other.RecordProblem(ctx, "new", "refused"))
	}
	require.Equal(t, map[string]string{"new": "refused"}, read(t, s.Store).Problems)
}

func TestLineagesShareTheOffsetsBeforeTheirFork(t *testing.T) {
	t.Parallel()
	first := ledger.Lineage{}.Next(0, 0)
	restored := first.Next(100, 7)
	for _, c := range []struct {
		a, b    ledger.Lineage
		through uint64
	}{{first, first, math.MaxUint64}, {restored, first, 100}, {first, restored, 100}, {restored, first.Next(60, 9), 60}, {restored.Next(500, 9), restored, 500}} {
		through, related := c.a.Shared(c.b, ledger.Events)
		require.True(t, related)
		require.Equal(t, c.through, through)
	}
	_, related := first.Shared(ledger.Lineage{}.Next(0, 0), ledger.Events)
	require.False(t, related)
}

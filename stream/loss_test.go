package stream_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

func audited(t *testing.T, store *stream.Store) *ledger.State {
	t.Helper()
	require.NoError(t, store.Audit(t.Context()))
	state, err := store.Ledger().Read(t.Context())
	require.NoError(t, err)
	return state
}

func streamNamed(t *testing.T, store *stream.Store, name string) jetstream.Stream {
	t.Helper()
	s, err := store.JetStream().Stream(t.Context(), name)
	require.NoError(t, err)
	return s
}

func storedOffsets(t *testing.T, store *stream.Store) (held offsets.Set) {
	t.Helper()
	for e, err := range store.Events(t.Context(), stream.Filter{}) {
		require.NoError(t, err)
		held.Append(e.Offset)
	}
	return held
}

func TestAuditTellsALossFromARemoval(t *testing.T) {
	t.Parallel()
	s, ctx := streamtest.New(t), t.Context()
	s.AppendNumbered(1, 100)
	for _, id := range []string{"a", "b", "c"} {
		require.NoError(t, s.Quarantine(ctx, event.Quarantined{Source: "shop", Reason: event.Malformed, ID: id}))
	}
	events := streamNamed(t, s.Store, stream.Name)
	require.NoError(t, s.RecordPruned(ctx, 11))
	require.NoError(t, events.Purge(ctx, jetstream.WithPurgeSequence(11)))
	require.NoError(t, s.DropQuarantined(ctx, 1))
	require.Empty(t, audited(t, s.Store).Losses())

	// As NATS's own limits do, and as a damaged block does.
	require.NoError(t, events.Purge(ctx, jetstream.WithPurgeSequence(16)))
	require.NoError(t, events.DeleteMsg(ctx, 50))
	require.NoError(t, events.DeleteMsg(ctx, 100))
	require.NoError(t, streamNamed(t, s.Store, stream.QuarantineName).DeleteMsg(ctx, 2))
	require.Equal(t, []string{"7 events lost, at offsets 11 to 15, 50, 100", "1 quarantined request lost, at offset 2"}, audited(t, s.Store).Losses())
}

func TestAStoreWithoutALedgerIsTakenAsItIs(t *testing.T) {
	t.Parallel()
	s, ctx := streamtest.New(t), t.Context()
	s.AppendNumbered(1, 30)
	for _, id := range []string{"a", "b", "c"} {
		require.NoError(t, s.Quarantine(ctx, event.Quarantined{Source: "shop", Reason: event.Malformed, ID: id}))
	}
	require.NoError(t, s.DropQuarantined(ctx, 2))
	events := streamNamed(t, s.Store, stream.Name)
	require.NoError(t, events.Purge(ctx, jetstream.WithPurgeSequence(11)))
	require.NoError(t, events.DeleteMsg(ctx, 20))
	require.NoError(t, s.JetStream().DeleteStream(ctx, stream.LedgerName))
	config := events.CachedInfo().Config
	delete(config.Metadata, "bridge.floor")
	_, err := s.JetStream().UpdateStream(ctx, config)
	require.NoError(t, err)
	require.Equal(t, []string{"1 event lost, at offset 20"}, audited(t, s.Dial()).Losses(), "a prune leaves no hole inside the stream")
}

func TestNoOffsetIsGivenOutTwice(t *testing.T) {
	t.Parallel()
	// Each is the only witness of the offsets that were given out.
	for name, writer := range map[string]func(*testing.T, *streamtest.Server, func()) *stream.Store{
		"the process that stored them": func(_ *testing.T, s *streamtest.Server, crash func()) *stream.Store {
			crash()
			return s.Store
		},
		"the ledger": func(t *testing.T, s *streamtest.Server, crash func()) *stream.Store {
			require.NoError(t, s.RecordMarks(t.Context()))
			crash()
			return s.Dial()
		},
		"the mark file": func(_ *testing.T, s *streamtest.Server, crash func()) *stream.Store {
			crash()
			store := s.Dial()
			store.UseFolders(s.Streams())
			return store
		},
		"a consumer": func(t *testing.T, s *streamtest.Server, crash func()) *stream.Store {
			crash()
			store := s.Dial()
			require.NoError(t, store.Resume(t.Context(), 60))
			return store
		},
	} {
		for _, kept := range []int{0, 40} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				s := streamtest.New(t)
				if name == "the mark file" {
					s.UseFolders(s.Streams())
				}
				s.AppendNumbered(1, kept)
				cut := s.CutHere()
				s.AppendNumbered(kept+1, 60)
				store := writer(t, s, cut)

				receipt, err := store.Append(t.Context(), streamtest.Numbered(61))
				require.NoError(t, err)
				require.Greater(t, receipt.Offset, uint64(60))
				require.Equal(t, offsets.Between(uint64(kept)+1, 60), audited(t, store).Events.Lost(), "what is skipped is no loss")
				require.Equal(t, offsets.Between(1, uint64(kept)).Union(offsets.Of(receipt.Offset)), storedOffsets(t, store))
				require.EqualValues(t, kept+1, streamNamed(t, store, stream.Name).CachedInfo().State.Msgs, "no filler stays")
			})
		}
	}
}

func TestAnOffsetThatComesAgainIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	s, ctx := streamtest.New(t), t.Context()
	s.AppendNumbered(1, 20)
	// No reconnection warns of this.
	require.NoError(t, s.JetStream().DeleteStream(ctx, stream.Name))
	_, err := stream.Provision(ctx, s.JetStream(), stream.Settings{})
	require.NoError(t, err)

	_, err = s.Append(ctx, streamtest.Numbered(21))
	require.ErrorContains(t, err, "gave out an offset again")
	receipt, err := s.Append(ctx, streamtest.Numbered(21))
	require.NoError(t, err)
	require.Equal(t, event.Stored, receipt.Outcome)
	require.Greater(t, receipt.Offset, uint64(20))
	require.Equal(t, offsets.Of(receipt.Offset), storedOffsets(t, s.Store))
	require.Equal(t, offsets.Between(1, 20), audited(t, s.Store).Events.Lost())
	stored, err := s.Event(ctx, receipt.Offset)
	require.NoError(t, err)
	require.Zero(t, stored.RecoveredFrom)
}

func TestARetryOfALostEventStoresItAgain(t *testing.T) {
	t.Parallel()
	s, ctx := streamtest.New(t), t.Context()
	s.AppendNumbered(1, 5)
	other := s.Dial()
	require.NoError(t, streamNamed(t, s.Store, stream.Name).DeleteMsg(ctx, 3))
	require.NoError(t, s.RecordMarks(ctx))

	receipt, err := other.Append(ctx, streamtest.Numbered(3))
	require.NoError(t, err)
	require.Equal(t, event.Receipt{Outcome: event.Stored, Offset: 6}, receipt)
	stored, err := s.Event(ctx, 6)
	require.NoError(t, err)
	require.EqualValues(t, 3, stored.RecoveredFrom)
	require.Equal(t, offsets.Of(3), audited(t, s.Store).Events.Lost(), "that process does not know the lost body")

	receipt, err = s.Append(ctx, streamtest.Numbered(3))
	require.NoError(t, err)
	require.Equal(t, event.Receipt{Outcome: event.Repeated, Offset: 6}, receipt)
	require.Empty(t, audited(t, s.Store).Losses())
}

func TestADuplicateWaitsForALaterSyncedWrite(t *testing.T) {
	t.Parallel()
	s, ctx := streamtest.New(t), t.Context()
	writes, err := s.JetStream().Conn().SubscribeSync("webhooks.%filler")
	require.NoError(t, err)
	fillers := func() int {
		require.NoError(t, s.JetStream().Conn().Flush())
		count, _, err := writes.Pending()
		require.NoError(t, err)
		return count
	}
	repeat := func(store *stream.Store, n int) {
		receipt, err := store.Append(ctx, streamtest.Numbered(n))
		require.NoError(t, err)
		require.Equal(t, event.Repeated, receipt.Outcome)
	}

	store := func(n int) *stream.Store {
		writer := s.Dial()
		_, err := writer.Append(ctx, streamtest.Numbered(n))
		require.NoError(t, err)
		return writer
	}
	repeatElsewhere := func(n int) {
		other := s.Dial()
		defer other.Close()
		repeat(other, n)
	}

	writer := store(1)
	repeat(writer, 1)
	repeatElsewhere(1)
	writer.Close()
	writer = store(2)
	writer.Close()
	repeatElsewhere(2)
	require.Zero(t, fillers(), "the original's own answer is proof: here, from its process, or through the ledger")

	store(3).JetStream().Conn().Close() // as a crash does
	repeatElsewhere(3)
	require.Equal(t, 1, fillers(), "for all that another process knows, that write failed")
	require.Empty(t, audited(t, s.Store).Losses())
	require.Equal(t, offsets.Between(1, 3), storedOffsets(t, s.Store))
}

func TestAFillerThatACrashLeftIsNoEventAndNoLoss(t *testing.T) {
	t.Parallel()
	s, ctx := streamtest.New(t), t.Context()
	s.AppendNumbered(1, 2)
	_, err := s.JetStream().Publish(ctx, "webhooks.%filler", []byte("2"))
	require.NoError(t, err)
	require.Equal(t, offsets.Between(1, 2), storedOffsets(t, s.Store))
	_, err = s.Event(ctx, 3)
	require.ErrorIs(t, err, stream.ErrNotFound)
	require.Empty(t, audited(t, s.Store).Losses())
	require.EqualValues(t, 2, streamNamed(t, s.Store, stream.Name).CachedInfo().State.Msgs)
}

func TestFollowingWaitsForTheSync(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	s.AppendNumbered(1, 1)
	conn := s.JetStream().Conn()
	var reads *nats.Subscription
	for e, err := range s.Events(t.Context(), stream.Filter{Follow: true}) {
		require.NoError(t, err)
		if e.Offset > 1 {
			break
		}
		reads, err = conn.SubscribeSync("$JS.API.DIRECT.GET." + stream.Name)
		require.NoError(t, err)
		s.AppendNumbered(2, 100) // one batch
	}
	require.NoError(t, conn.Flush())
	count, _, err := reads.Pending()
	require.NoError(t, err)
	require.Equal(t, 1, count, "a read by offset returns only after the batch is synced")
}

func TestAListingWaitsForTheSync(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	s.AppendNumbered(1, 100) // one batch
	conn := s.JetStream().Conn()
	reads, err := conn.SubscribeSync("$JS.API.DIRECT.GET." + stream.Name)
	require.NoError(t, err)
	for _, err := range s.Events(t.Context(), stream.Filter{}) {
		require.NoError(t, err)
		count, _, err := reads.Pending()
		require.NoError(t, err)
		require.Equal(t, 1, count, "a read by offset comes before the first event")
	}
}

func TestReadinessReturnsOnlyAfterAWriteHasSucceeded(t *testing.T) {
	t.Parallel()
	s, ctx := streamtest.New(t), t.Context()
	s.AppendNumbered(1, 1)
	// A stream that cannot write takes a message and never answers.
	config := streamNamed(t, s.Store, stream.Name).CachedInfo().Config
	silence := func(silent bool) {
		config.NoAck = silent
		_, err := s.JetStream().UpdateStream(ctx, config)
		require.NoError(t, err)
	}
	brief := func() context.Context {
		brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		t.Cleanup(cancel)
		return brief
	}
	silence(true)
	_, err := s.Append(brief(), streamtest.Numbered(2))
	require.Error(t, err)
	require.Error(t, s.Ready(brief()))
	silence(false)
	require.NoError(t, s.Ready(ctx))
	require.Empty(t, audited(t, s.Store).Losses())
}

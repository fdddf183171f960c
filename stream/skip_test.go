package stream_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

func TestALostTailIsSkippedInAStreamWithLittleRoom(t *testing.T) {
	t.Parallel()
	s := streamtest.NewWith(t, stream.Settings{MaxBytes: 200 << 10})
	s.AppendNumbered(1, 400)
	cut := s.CutHere()
	s.AppendNumbered(401, 405)
	cut()
	require.Greater(t, mustAppend(t, s.Store, streamtest.Numbered(406)).Offset, uint64(405))
	require.Equal(t, offsets.Between(401, 405), audited(t, s.Store).Events.Lost())
}

func TestABridgeThatKnowsOfMoreCorrectsAnothersSkip(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	s.AppendNumbered(1, 40)
	cut := s.CutHere()
	s.AppendNumbered(41, 60)
	cut()
	require.NoError(t, s.JetStream().DeleteStream(t.Context(), stream.LedgerName)) // and its mark
	require.NoError(t, s.Dial().Resume(t.Context(), 45))
	require.Equal(t, offsets.Between(41, 60), audited(t, s.Store).Events.Lost())
}

func TestTheMarginIsKeptAfterAnOffsetThatWasOnlyRemoved(t *testing.T) {
	t.Parallel()
	s, ctx := streamtest.New(t), t.Context()
	s.AppendNumbered(1, 40)
	cut := s.CutHere()
	s.AppendNumbered(41, 60)
	cut()
	require.NoError(t, s.JetStream().DeleteStream(ctx, stream.LedgerName))
	other := s.Dial()
	require.NoError(t, other.Ledger().Record(ctx, ledger.Events, ledger.Account{Removed: offsets.Of(42)})) // as a filler is
	require.Greater(t, mustAppend(t, other, streamtest.Numbered(61)).Offset, uint64(60))
}

func TestAWriteWhoseAnswerWasLostDoesNotKeepAReusedOffset(t *testing.T) {
	t.Parallel()
	s, ctx := streamtest.New(t), t.Context()
	s.AppendNumbered(1, 20)
	require.NoError(t, s.Audit(ctx))
	original, err := streamNamed(t, s.Store, stream.Name).GetMsg(ctx, 20)
	require.NoError(t, err)
	require.NoError(t, s.JetStream().DeleteStream(ctx, stream.Name))
	_, err = stream.Provision(ctx, s.JetStream(), stream.Settings{})
	require.NoError(t, err)
	_, err = s.JetStream().Publish(ctx, original.Subject, original.Data, jetstream.WithMsgID(streamtest.Numbered(21).Key()))
	require.NoError(t, err)

	require.Equal(t, offsets.Between(1, 20), audited(t, s.Store).Events.Lost())
	receipt := mustAppend(t, s.Store, streamtest.Numbered(21))
	require.Equal(t, event.Stored, receipt.Outcome)
	require.Greater(t, receipt.Offset, uint64(20))
}

func TestAStoreRecordsItsMarkWithoutBeingAsked(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	mark := func() uint64 {
		state, err := s.Ledger().Read(t.Context())
		require.NoError(t, err)
		return state.Events.Mark
	}
	s.AppendNumbered(1, 3)
	require.Eventually(t, func() bool { return mark() == 3 }, time.Minute, 10*time.Millisecond)
	command := s.Dial()
	mustAppend(t, command, streamtest.Numbered(4))
	command.Close()
	require.EqualValues(t, 4, mark())
}

func TestTheFloorOutlivesTheLedger(t *testing.T) {
	t.Parallel()
	s, ctx := streamtest.New(t), t.Context()
	s.AppendNumbered(1, 30)
	require.NoError(t, s.RecordPruned(ctx, 11))
	require.NoError(t, streamNamed(t, s.Store, stream.Name).Purge(ctx, jetstream.WithPurgeSequence(13)))
	require.NoError(t, s.JetStream().DeleteStream(ctx, stream.LedgerName))
	store := mustProvision(t, s.Dial().JetStream(), stream.Settings{})
	require.True(t, store.LedgerWasLost())
	require.Equal(t, offsets.Of(11, 12), audited(t, store).Events.Lost())
}

func TestAServerThatIsFullCanBePruned(t *testing.T) {
	t.Parallel()
	server, ctx := streamtest.NewExternal(t, "jetstream {store_dir: $DIR, max_file_store: 1MB}"), t.Context()
	store := mustProvision(t, streamtest.Connect(t, server.Address()), stream.Settings{})
	n := 1
	for ; ; n++ {
		e := streamtest.Numbered(n)
		e.Body = bytes.Repeat([]byte("x"), 5000)
		if _, err := store.Append(ctx, e); err != nil {
			break
		}
	}
	require.Error(t, store.Ledger().Probe(ctx, 5000))
	require.NoError(t, store.AuditHoles(ctx))
	require.NoError(t, store.RecordPruned(ctx, 100))
	require.NoError(t, streamNamed(t, store, stream.Name).Purge(ctx, jetstream.WithPurgeSequence(100)))
	require.Empty(t, audited(t, store).Losses())
	mustAppend(t, store, streamtest.Numbered(n))
}

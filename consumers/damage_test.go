package consumers_test

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/stream"
)

const ordersState = consumers.StreamPrefix + "orders"

// logBuffer is a log that a test may read while it is written.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (r *rig) stream(name string) jetstream.Stream {
	r.t.Helper()
	s, err := r.JetStream().Stream(r.t.Context(), name)
	require.NoError(r.t, err)
	return s
}

func (r *rig) export() (messages []*jetstream.RawStreamMsg) {
	r.t.Helper()
	for msg, err := range r.consumer().Export(r.t.Context()) {
		require.NoError(r.t, err)
		messages = append(messages, msg)
	}
	return messages
}

func backupOf(messages []*jetstream.RawStreamMsg) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		for _, msg := range messages {
			if !yield(msg, nil) {
				return
			}
		}
	}
}

// deleteLargest deletes the journal's message that has the most rows.
func (r *rig) deleteLargest() {
	r.t.Helper()
	rows := func(msg *jetstream.RawStreamMsg) int { return len(msg.Data) - bytes.IndexByte(msg.Data, '\n') }
	largest := slices.MaxFunc(r.export(), func(a, b *jetstream.RawStreamMsg) int { return rows(a) - rows(b) })
	require.NoError(r.t, r.stream(ordersState).DeleteMsg(r.t.Context(), largest.Sequence))
}

func (r *rig) ledger() *ledger.State {
	r.t.Helper()
	recorded, err := r.Ledger().Read(r.t.Context())
	require.NoError(r.t, err)
	return recorded
}

func (r *rig) eventually(ready func() bool) {
	r.t.Helper()
	require.Eventually(r.t, ready, patience, 5*time.Millisecond)
}

// start is [rig.run] for a consumer that Create may refuse.
func (r *rig) start(config consumers.Config) (log *logBuffer, stop func()) {
	log = new(logBuffer)
	config.Log = zerolog.New(log)
	return log, r.launch(r.Store, config, r.recording(nil))
}

func (r *rig) rebuild(backup iter.Seq2[*jetstream.RawStreamMsg, error]) consumers.Rebuilt {
	r.t.Helper()
	rebuilt, err := consumers.Rebuild(r.t.Context(), r.Store, "orders", backup)
	require.NoError(r.t, err)
	require.NoError(r.t, consumers.Verify(r.t.Context(), r.Store, "orders"))
	return rebuilt
}

func blocked(s consumers.Status) bool { return s.Activity() == "blocked" }

// mixed makes "bad" a dead letter at once, fails "stuck", and applies the rest.
func mixed(_ context.Context, d *consumers.Delivery) error {
	switch d.ResourceID {
	case "bad":
		return consumers.Permanent(errBroken)
	case "stuck":
		return errBroken
	}
	return nil
}

// leaveMixed stops a consumer that has applied a1 and a2, given up bad1, and has
// stuck1 and stuck2 waiting.
func (r *rig) leaveMixed(mode consumers.Mode) (events []event.Event) {
	events = r.add(change("a", 1), change("stuck", 1), change("bad", 1), change("a", 2), change("stuck", 2))
	c := config(mode)
	c.Retry = consumers.Retry{Min: time.Hour}
	stop := r.runOn(r.Store, c, mixed)
	r.until(func(s consumers.Status) bool { return s.Handled == 2 && s.Dead == 1 && s.Retrying == 1 })
	stop()
	return events
}

func TestDamagedStateBlocksTheConsumerUntilItIsRebuilt(t *testing.T) {
	for name, damage := range map[string]func(*rig){
		"an entry is lost": (*rig).deleteLargest,
		"the stream is gone": func(r *rig) {
			require.NoError(r.t, r.JetStream().DeleteStream(r.t.Context(), ordersState))
		},
		"the stream is empty": func(r *rig) { require.NoError(r.t, r.stream(ordersState).Purge(r.t.Context())) },
		"the stream has gone back": func(r *rig) {
			first := r.export()[0]
			require.NoError(r.t, r.JetStream().DeleteStream(r.t.Context(), ordersState))
			_, err := stream.EnsureStream(r.t.Context(), r.JetStream(), ordersState, 1)
			require.NoError(r.t, err)
			_, err = r.JetStream().Publish(r.t.Context(), first.Subject, first.Data)
			require.NoError(r.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			c := config(consumers.Latest)
			c.Lease = time.Second
			events := r.leaveMixed(consumers.Latest)
			other := consumers.Config{Name: "other", Sources: []string{"shop"}}
			r.runOn(r.Store, other, nothing)
			damage(r)

			require.ErrorIs(t, consumers.Verify(t.Context(), r.Store, "orders"), consumers.ErrDamaged)
			_ = consumers.Create(t.Context(), r.Store, c)
			log, _ := r.start(c)
			r.add(change("a", 0), change("b", 1))
			r.eventually(func() bool { return r.ledger().Problems["orders"] != "" })
			require.Regexp(t, `"level":"error".*is damaged.*bridge store repair.*bridge consumers remove orders`, log.String())
			r.eventually(func() bool {
				list, err := consumers.List(t.Context(), r.Store)
				return err == nil && len(list) == 2 && blocked(list[0]) && list[0].Position == 5 && list[1].Handled == 7
			})
			_, err := consumers.Furthest(t.Context(), r.JetStream())
			require.NoError(t, err)
			require.Equal(t, consumers.Unknown, r.outcome(events[0]).Fate)
			var last error
			for _, err := range r.consumer().Export(t.Context()) {
				last = err
			}
			require.ErrorIs(t, last, consumers.ErrDamaged)
			require.Empty(t, r.ids())

			rebuilt := r.rebuild(nil)
			require.Equal(t, []uint64{2, 0}, []uint64{rebuilt.Queued, rebuilt.Uncertain})
			status := r.until(func(s consumers.Status) bool { return s.Activity() == "running" && s.Lag == 0 })
			require.ElementsMatch(t, []string{"stuck1", "stuck2", "b1"}, r.ids(), "a0 is still known to be stale")
			require.Less(t, slices.Index(r.ids(), "stuck1"), slices.Index(r.ids(), "stuck2"))
			require.EqualValues(t, 1, status.Dead)
			require.Equal(t, "bad1", r.dead()[0].ID)
			require.Equal(t, consumers.Rebuilt{}, r.rebuild(nil), "whole state is left alone")
		})
	}
}

func TestRunningConsumerWhoseStateIsDeletedDoesNotStartAgain(t *testing.T) {
	r := newRig(t)
	r.add(change("a", 1))
	c := config(consumers.Every)
	c.Lease = time.Second
	r.start(c)
	r.eventually(func() bool {
		progress := r.ledger().Progress["orders"]
		return progress.Position == 1 && len(progress.Unfinished) == 0
	})
	require.NoError(t, r.JetStream().DeleteStream(t.Context(), ordersState))
	r.eventually(func() bool { return r.ledger().Problems["orders"] != "" })
	require.ErrorIs(t, consumers.Create(t.Context(), r.Store, c), consumers.ErrDamaged)
	names, err := consumers.Names(t.Context(), r.Store)
	require.NoError(t, err)
	require.Equal(t, []string{"orders"}, names)
	require.Equal(t, []string{"a1"}, r.ids())

	require.NoError(t, r.consumer().Remove(t.Context()))
	r.eventually(func() bool { return len(r.ids()) == 2 && len(r.ledger().Problems) == 0 })
}

func TestRemoveForgetsADamagedConsumer(t *testing.T) {
	r := newRig(t)
	r.leaveMixed(consumers.Every)
	r.deleteLargest()
	require.NoError(t, r.consumer().Remove(t.Context()))
	names, err := consumers.Names(t.Context(), r.Store)
	require.NoError(t, err)
	require.Empty(t, names)
}

func TestProgressIsRecordedOnlyWhenItChanges(t *testing.T) {
	r := newRig(t)
	r.leaveMixed(consumers.Every)
	progress := r.ledger().Progress["orders"]
	require.Equal(t, []any{uint64(5), offsets.Of(2, 5), offsets.Of(3)}, []any{progress.Position, progress.Unfinished, progress.Dead})

	c := config(consumers.Every)
	c.Lease, c.Retry = time.Second, consumers.Retry{Min: time.Hour}
	r.run(c, mixed)
	r.eventually(func() bool { return r.ledger().Progress["orders"].Entry > progress.Entry+1 })
	// Heartbeats are not recorded, so once the start is, the journal runs ahead.
	r.eventually(func() bool {
		beats := r.stream(ordersState).CachedInfo().State.LastSeq
		recorded := r.ledger().Progress["orders"].Entry
		r.eventually(func() bool { return r.stream(ordersState).CachedInfo().State.LastSeq > beats+8 })
		return r.ledger().Progress["orders"].Entry == recorded
	})
}

func TestRestoreInProgressIsNoDamage(t *testing.T) {
	r := newRig(t)
	r.leaveMixed(consumers.Every)
	closed := r.stream(stream.Name).CachedInfo().Config
	closed.Metadata["bridge.format"] = "restoring"
	_, err := r.JetStream().UpdateStream(t.Context(), closed)
	require.NoError(t, err)
	require.NoError(t, r.JetStream().DeleteStream(t.Context(), ordersState))

	err = consumers.Verify(t.Context(), r.Store, "orders")
	require.Error(t, err)
	require.NotErrorIs(t, err, consumers.ErrDamaged)
	log, stop := r.start(config(consumers.Every))
	r.eventually(func() bool { return strings.Contains(log.String(), "restor") })
	stop()
	require.Empty(t, r.ledger().Problems)
	_, err = r.JetStream().Stream(t.Context(), ordersState)
	require.ErrorIs(t, err, jetstream.ErrStreamNotFound)
}

func TestSettledAndDeadOffsets(t *testing.T) {
	r := newRig(t)
	r.add(with(change("x", 1), func(e *event.Event) { e.Source = "other" }))
	r.leaveMixed(consumers.Every) // applied 2 and 5, dead 4, waiting 3 and 6
	r.add(change("unread", 1))
	for wholeThrough, want := range map[uint64]offsets.Set{0: offsets.Of(2, 5), 1: offsets.Of(1, 2, 5), 7: offsets.Of(1, 2, 5)} {
		settled, err := consumers.Settled(t.Context(), r.Store, "orders", offsets.Between(1, 7), wholeThrough)
		require.NoError(t, err)
		require.Equal(t, want, settled)
	}
	dead, err := consumers.DeadOffsets(t.Context(), r.Store, "orders")
	require.NoError(t, err)
	require.Equal(t, offsets.Of(4), dead)
}

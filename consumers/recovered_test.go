package consumers_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/stream"
)

// newLossyRig has a store that soon takes an id again.
func newLossyRig(t *testing.T) *rig {
	t.Parallel()
	return newRigWith(t, stream.Settings{DedupWindow: 100 * time.Millisecond})
}

// plain is like change, for an event without a sequence.
func plain(resource string, n int64) event.Event {
	return with(change(resource, n), func(e *event.Event) { e.Sequence = event.Sequence{} })
}

func (r *rig) lose(events ...event.Event) {
	r.t.Helper()
	for _, e := range events {
		require.NoError(r.t, r.stream(stream.Name).DeleteMsg(r.t.Context(), e.Offset))
	}
}

func (r *rig) recover(e event.Event) event.Event {
	e.RecoveredFrom = e.Offset
	return r.resend(e)
}

func TestRecoveredEventIsOrderedByItsOriginalOffset(t *testing.T) {
	for mode, want := range map[consumers.Mode][]string{
		consumers.Latest: {"a2", "b1", "b2", "a2", "b1", "b2"},
		consumers.Every:  {"a2", "a1~", "b1", "b2", "a2", "a1~", "b1", "b2"},
	} {
		t.Run(string(mode), func(t *testing.T) {
			r := newLossyRig(t)
			events := r.add(plain("a", 1), plain("a", 2), plain("b", 1), plain("b", 2))
			r.lose(events[0], events[2], events[3])
			c := config(mode)
			c.Concurrency = 1
			r.run(c, nil)
			require.EqualValues(t, 3, r.settle().Missed, "the hole is counted before it is passed")
			for _, e := range []event.Event{events[0], events[2], events[3]} {
				r.recover(e)
				r.settle()
			}
			r.replayAll()
			require.ElementsMatch(t, want, r.ids())
			require.Equal(t, want[:len(want)/2], r.ids()[:len(want)/2])
		})
	}
}

func TestPruningWaitsUntilARecoveredEventHasHadItsTurn(t *testing.T) {
	r := newLossyRig(t)
	events := r.add(plain("first", 1), plain("a", 1), plain("alone", 1), plain("a", 2))
	r.lose(events[1:3]...)
	r.run(config(consumers.Latest), nil)
	r.settle()
	prune := func() uint64 {
		below, err := consumers.Release(t.Context(), r.Store, 5)
		require.NoError(t, err)
		r.prune(below)
		return below
	}
	require.EqualValues(t, 2, prune())

	require.NoError(t, r.consumer().Pause(t.Context()))
	late := r.recover(events[1])
	r.recover(events[2])
	require.NoError(t, r.Ledger().Record(t.Context(), ledger.Events, ledger.Account{Recovered: offsets.Of(2, 3)}))
	require.EqualValues(t, 2, prune(), "it is stored again, but not yet delivered")
	require.NoError(t, r.consumer().Resume(t.Context()))
	r.settle()
	require.ElementsMatch(t, []string{"first1", "a2", "alone1"}, r.ids())
	require.Equal(t, consumers.Stale, r.outcome(late).Fate)
	require.EqualValues(t, 5, prune())

	// A replay cannot tell any more, and must not take a resource back.
	plan, err := r.consumer().PlanReplay(t.Context(), consumers.Replay{ID: "a1"})
	require.NoError(t, err)
	require.NoError(t, r.consumer().Replay(t.Context(), plan))
	r.until(func(s consumers.Status) bool { return !s.Replaying && s.Lag == 0 })
	require.NotContains(t, r.ids(), "a1")
}

func TestAConsumerThatOnlyItsDurableRemembersDoesNotStartAgain(t *testing.T) {
	r := newRig(t)
	r.add(change("a", 1))
	stop := r.run(config(consumers.Every), nil)
	r.settle()
	stop()
	require.NoError(t, r.JetStream().DeleteStream(t.Context(), ordersState))
	require.NoError(t, r.JetStream().DeleteStream(t.Context(), stream.LedgerName))
	require.ErrorIs(t, consumers.Create(t.Context(), r.Store, config(consumers.Every)), consumers.ErrDamaged)
	require.Contains(t, fmt.Sprint(r.rebuild(nil).Unknown), "starts again at the first stored event")
	r.run(config(consumers.Every), nil)
	r.eventually(func() bool { return len(r.ids()) == 2 })
}

func TestRowsFollowARecoveredEvent(t *testing.T) {
	r := newLossyRig(t)
	events := r.leaveMixed(consumers.Every)
	a2, stuck1, bad1 := events[3], events[1], events[2]
	r.lose(a2, stuck1, bad1)
	a2, stuck1, bad1 = r.recover(a2), r.recover(stuck1), r.recover(bad1)

	c := config(consumers.Every)
	c.Retry = consumers.Retry{Min: time.Hour}
	stop := r.run(c, nil)
	r.until(func(s consumers.Status) bool { return s.Position == bad1.Offset })
	stop()
	require.Equal(t, consumers.Retrying, r.outcome(stuck1).Fate)

	r.run(config(consumers.Every), nil)
	r.settle()
	require.Equal(t, []string{"stuck1", "stuck2"}, r.ids(), "it has kept its place")
	require.Equal(t, consumers.Applied, r.outcome(a2).Fate)
	require.Equal(t, []any{bad1.Offset, "broken"}, []any{r.dead()[0].Offset, r.dead()[0].Error})
	states, err := r.consumer().States(t.Context(), "a")
	require.NoError(t, err)
	require.Equal(t, a2.Offset, states[0].Offset)
	r.replayAll()
	require.Contains(t, r.ids(), "a2")
}

func TestEventThatDiedOfItsLossIsQueuedAgain(t *testing.T) {
	for name, bringBack := range map[string]func(*rig, event.Event) event.Event{"by a repair": (*rig).recover, "by its sender": (*rig).resend} {
		t.Run(name, func(t *testing.T) {
			r := newLossyRig(t)
			events := r.add(plain("a", 1), plain("a", 2))
			c := config(consumers.Every)
			c.Retry = consumers.Retry{Min: time.Hour}
			stop := r.runOn(r.Store, c, func(context.Context, *consumers.Delivery) error { return errBroken })
			r.until(func(s consumers.Status) bool { return s.Retrying == 1 && s.Position == 2 })
			stop()
			r.lose(events[0])
			r.run(config(consumers.Every), nil)
			require.EqualValues(t, 1, r.settle().Dead)

			bringBack(r, events[0])
			require.Zero(t, r.settle().Dead)
			require.Equal(t, []string{"a2", "a1~"}, r.ids())
			require.EqualValues(t, 1, r.deliveries()[1].OriginalOffset())
		})
	}
}

// goBack replaces the stream and the ledger with the given events, as a disk that
// was restored from an image would. Nothing but a consumer knows of the loss.
func (r *rig) goBack(events ...event.Event) {
	r.t.Helper()
	for _, name := range []string{stream.LedgerName, stream.Name} {
		require.NoError(r.t, r.JetStream().DeleteStream(r.t.Context(), name))
	}
	_, err := stream.Provision(r.t.Context(), r.JetStream(), stream.Settings{})
	require.NoError(r.t, err)
	r.Store = r.Dial()
	r.add(events...)
}

func TestPositionBeyondTheEndSkipsNoNewEvent(t *testing.T) {
	r := newRig(t)
	events := r.add(change("a", 1), change("a", 2), change("a", 3), change("a", 4))
	stop := r.run(config(consumers.Every), nil)
	r.settle()
	stop()
	r.goBack(events[0], change("early", 1))
	r.run(config(consumers.Every), nil)
	r.eventually(func() bool { return r.ledger().Events.Missing.Has(4) })
	r.eventually(func() bool { return len(r.ids()) == 5 })
	require.Greater(t, r.add(change("late", 1))[0].Offset, uint64(4))
	r.eventually(func() bool { return len(r.ids()) == 6 })
	require.Equal(t, []string{"a1", "a2", "a3", "a4", "early1", "late1"}, r.ids())
	require.Equal(t, offsets.Of(3, 4), r.ledger().Events.Missing)
}

func TestReusedOffsetsAreReadAgain(t *testing.T) {
	r := newRig(t)
	events := r.leaveMixed(consumers.Every)
	r.goBack(events[0], change("new", 2), change("new", 3), change("new", 4), change("new", 5), change("new", 6))
	log, _ := r.start(config(consumers.Every))
	r.eventually(func() bool { return len(r.ids()) == 5 })
	require.Zero(t, r.settle().Dead, "the dead letter's offset holds another event")
	require.Equal(t, []string{"new2", "new3", "new4", "new5", "new6"}, r.ids())
	require.Regexp(t, `"level":"error".*"unfinished_and_lost":"2 to 3, 5"`, log.String())

	r.add(events[1], events[3])
	r.settle()
	require.Equal(t, []string{"stuck1"}, r.ids()[5:], "only what was unfinished is delivered when it is sent again")
}

func TestRunningConsumerNoticesReusedOffsets(t *testing.T) {
	r := newRig(t)
	first := r.add(change("a", 1), change("a", 2))[0]
	link, c := newLink(t, r.Server), config(consumers.Every)
	stop := r.run(c, nil)
	r.settle()
	stop()
	r.runOn(link.store, c, r.recording(nil))
	var kept jetstream.ConsumerConfig
	r.eventually(func() bool {
		durable, err := r.JetStream().Consumer(t.Context(), stream.Name, "orders")
		if err == nil {
			kept = durable.CachedInfo().Config
		}
		return err == nil && kept.OptStartSeq == 3 && durable.CachedInfo().NumWaiting > 0
	})
	link.cut()
	r.goBack(first, change("new", 1), change("new", 2))
	// NATS keeps a durable's position through a restart that loses events.
	_, err := r.JetStream().CreateConsumer(t.Context(), stream.Name, kept)
	require.NoError(t, err)
	link.mend()
	r.eventually(func() bool { return strings.HasSuffix(strings.Join(r.ids(), " "), "new2") })
	require.Equal(t, []string{"a1", "a2", "new1", "new2"}, r.ids())
}

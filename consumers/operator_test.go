package consumers_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

// failing returns a handler that refuses the given ids while broken is set.
func failing(broken *atomic.Bool, ids string) consumers.Handler {
	broken.Store(true)
	return func(_ context.Context, d *consumers.Delivery) error {
		if broken.Load() && strings.Contains(ids, d.ID) {
			return consumers.Permanent(errBroken)
		}
		return nil
	}
}

func TestPauseHoldsAcrossARestart(t *testing.T) {
	r := newRig(t)
	stop := r.run(config(consumers.Every), nil)
	r.settle()
	require.NoError(t, r.consumer().Pause(t.Context()))
	events := r.add(change("a", 1), change("b", 1))
	stop()
	r.run(config(consumers.Every), nil)
	status := r.until(func(s consumers.Status) bool { return s.Running && s.Lag == 2 })
	require.Equal(t, "paused", status.Activity())
	require.True(t, events[0].ReceivedAt.Equal(status.OldestWaiting))
	require.NoError(t, r.consumer().Pause(t.Context()), "this waits for two more commits")
	require.Empty(t, r.ids())

	require.NoError(t, r.consumer().Resume(t.Context()))
	status = r.settle()
	require.Equal(t, "running", status.Activity())
	require.Zero(t, status.OldestWaiting)
	require.Len(t, r.ids(), 2)
}

func TestListCountsLagWithoutADurable(t *testing.T) {
	r := newRig(t)
	r.add(change("a", 1), with(change("b", 1), func(e *event.Event) { e.Source = "other" }), change("a", 2))
	require.NoError(t, consumers.Create(t.Context(), r.Store, config(consumers.Latest)))
	list, err := consumers.List(t.Context(), r.Store)
	require.NoError(t, err)
	require.Len(t, list, 1)
	require.Equal(t, []any{"orders", "stopped", consumers.Latest, uint64(2)}, []any{list[0].Name, list[0].Activity(), list[0].Mode, list[0].Lag})
}

func TestLagNeverHidesAStoredEvent(t *testing.T) {
	r := newRig(t)
	r.add(change("a", 0))
	r.run(config(consumers.Every), nil)
	// This lasts until the durable is old enough for its count to be trusted.
	for stored, began := int64(1), time.Now(); time.Since(began) < 3500*time.Millisecond; stored++ {
		require.EqualValues(t, stored, r.until(func(s consumers.Status) bool { return s.Lag == 0 }).Handled)
		r.add(change("a", stored))
	}
}

func TestRemoveStartsAfresh(t *testing.T) {
	r := newRig(t)
	r.add(change("a", 1))
	stop := r.run(config(consumers.Every), nil)
	r.settle()
	require.ErrorIs(t, r.consumer().Remove(t.Context()), consumers.ErrRunning)
	stop()
	require.NoError(t, r.consumer().Remove(t.Context()))
	_, err := consumers.Open(t.Context(), r.Store, "orders")
	require.ErrorIs(t, err, consumers.ErrNotFound)
	_, err = r.JetStream().Consumer(t.Context(), stream.Name, "orders")
	require.ErrorIs(t, err, jetstream.ErrConsumerNotFound)

	r.run(config(consumers.Every), nil)
	r.settle()
	require.Equal(t, []string{"a1", "a1"}, r.ids())
}

func TestOutcomesStatesAndDrops(t *testing.T) {
	r := newRig(t)
	events := r.add(change("a", 5), change("a", 3), with(change("a", 5), func(e *event.Event) { e.ID = "again" }),
		change("a", 6), change("b", 1), change("b", 2), with(change("c", 1), func(e *event.Event) { e.Type = "other" }))
	c := config(consumers.Latest)
	c.Types, c.Retry = event.Types{"order.*"}, consumers.Retry{Min: time.Hour}
	stop := r.run(c, func(_ context.Context, d *consumers.Delivery) error {
		return map[string]error{"a6": consumers.Permanent(errBroken), "b1": errBroken}[d.ID]
	})
	r.until(func(s consumers.Status) bool { return s.Position == 7 && s.Failed == 2 })
	stop()
	events = append(events, r.add(change("d", 1))...)

	outcomes, err := r.consumer().Outcomes(t.Context(), events)
	require.NoError(t, err)
	require.WithinRange(t, outcomes[4].NextAttempt, time.Now().Add(55*time.Minute), time.Now().Add(72*time.Minute))
	outcomes[4].NextAttempt = time.Time{}
	require.Equal(t, []consumers.Outcome{
		{Fate: consumers.Applied}, {Fate: consumers.Stale}, {Fate: consumers.Repeat},
		{Fate: consumers.Dead, Attempts: 1, Error: "broken"}, {Fate: consumers.Retrying, Attempts: 1, Error: "broken"},
		{Fate: consumers.Waiting}, {Fate: consumers.NotSelected}, {Fate: consumers.Waiting},
	}, outcomes)

	drops, err := r.consumer().Drops(t.Context())
	require.NoError(t, err)
	require.Equal(t, []consumers.Drop{{Offset: 2, Fate: consumers.Stale}, {Offset: 3, Fate: consumers.Repeat}}, drops)

	a := consumers.ResourceState{Resource: events[0].Resource(), Applied: events[0].Sequence, Offset: 1, Handed: events[3].Sequence}
	b := consumers.ResourceState{Resource: events[4].Resource(), Handed: events[4].Sequence}
	for id, want := range map[string][]consumers.ResourceState{"": {b, a}, "a": {a}, "z": nil} {
		states, err := r.consumer().States(t.Context(), id)
		require.NoError(t, err)
		require.Equal(t, want, states)
	}
}

func TestDeadLettersRetryAgainAndAgainUnderTheRule(t *testing.T) {
	r := newRig(t)
	events := r.add(change("a", 1), change("a", 2), change("b", 1))
	var broken atomic.Bool
	r.run(config(consumers.Latest), failing(&broken, "a1 b1"))
	r.settle()
	for range 3 {
		require.NoError(t, r.consumer().RetryDead(t.Context(), 3))
		require.EqualValues(t, 2, r.settle().Dead)
	}
	require.Len(t, r.ids(), 6)
	require.ErrorIs(t, r.consumer().RetryDead(t.Context(), 2), consumers.ErrNotFound)
	require.ErrorIs(t, r.consumer().DropDead(t.Context(), 0), consumers.ErrNotFound)

	broken.Store(false)
	count, err := r.consumer().RetryAllDead(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 2, count)
	require.Zero(t, r.settle().Dead)
	require.Equal(t, []string{"b1"}, r.ids()[6:])
	require.Equal(t, consumers.Stale, r.outcome(events[0]).Fate)
	require.Equal(t, consumers.Applied, r.outcome(events[2]).Fate)
}

func TestOrdersWaitForAStoppedConsumer(t *testing.T) {
	r := newRig(t)
	events := r.add(change("a", 1), change("a", 2), change("a", 3))
	stop := r.run(config(consumers.Every), failing(new(atomic.Bool), "a1 a2 a3"))
	r.settle()
	stop()
	require.NoError(t, r.consumer().RetryDead(t.Context(), 2))
	require.Len(t, r.dead(), 2)
	count, err := r.consumer().DropAllDead(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 2, count)
	require.Empty(t, r.dead())
	status := r.until(func(consumers.Status) bool { return true })
	require.Equal(t, []uint64{0, 1}, []uint64{status.Dead, status.Lag})

	r.run(config(consumers.Every), nil)
	r.settle()
	require.Equal(t, []string{"a1", "a2", "a3", "a2~"}, r.ids())
	require.Equal(t, consumers.Discarded, r.outcome(events[0]).Fate)
}

func TestReplay(t *testing.T) {
	r := newRig(t)
	events := r.add(change("a", 1), change("a", 3), change("a", 2), with(change("b", 1), func(e *event.Event) { e.Type = "refund" }))
	c := config(consumers.Latest)
	c.Concurrency = 1
	r.run(c, nil)
	r.settle()
	replayIDs := map[string]bool{}
	for _, step := range []struct {
		consumers.Replay
		want []string
	}{
		{consumers.Replay{ResourceID: "a"}, []string{"a1~", "a3"}},
		{consumers.Replay{Types: event.Types{"ref*"}, Reapply: true}, []string{"b1"}},
		{consumers.Replay{Since: events[1].ReceivedAt, Until: events[3].ReceivedAt}, []string{"a3"}},
		{consumers.Replay{From: 3, To: 3}, []string{"a2~"}},
	} {
		before := len(r.ids())
		plan, err := r.consumer().PlanReplay(t.Context(), step.Replay)
		require.NoError(t, err)
		require.EqualValues(t, len(step.want), plan.Count)
		require.NoError(t, r.consumer().Replay(t.Context(), plan))
		r.settle()
		require.Equal(t, step.want, r.ids()[before:])
		for _, d := range r.deliveries()[before:] {
			require.True(t, d.Replay)
			require.Equal(t, step.Reapply, d.Reapply)
			replayIDs[d.ReplayID] = true
		}
	}
	require.Len(t, replayIDs, 4)
	r.add(change("a", 0))
	require.EqualValues(t, 2, r.settle().Stale, "a replay does not lower the bar")
}

func TestReplayRecoversStaleDropsAfterAChangeOfMode(t *testing.T) {
	r := newRig(t)
	r.add(change("a", 2), change("a", 1))
	stop := r.run(config(consumers.Latest), nil)
	r.settle()
	stop()
	r.run(config(consumers.Every), nil)
	r.until(func(s consumers.Status) bool { return s.Mode == consumers.Every })
	plan, err := r.consumer().PlanReplay(t.Context(), consumers.Replay{})
	require.NoError(t, err)
	require.NoError(t, r.consumer().Replay(t.Context(), plan))
	r.settle()
	require.Equal(t, []string{"a2", "a2", "a1~"}, r.ids())
}

func TestPruneWaitsForWorkAndKeepsDeadLetters(t *testing.T) {
	r := newRig(t)
	foreign := func(e *event.Event) { e.Source = "other" }
	r.add(change("a", 1), change("b", 1), with(change("x", 1), foreign))
	var broken atomic.Bool
	stop := r.run(config(consumers.Every), failing(&broken, "a1"))
	r.settle()
	stop()
	r.add(with(change("x", 2), foreign), change("c", 1), change("c", 2))
	below, slowest, err := consumers.Finished(t.Context(), r.Store)
	require.NoError(t, err)
	require.Equal(t, []any{uint64(5), "orders"}, []any{below, slowest})

	below, err = consumers.Release(t.Context(), r.Store, math.MaxUint64)
	require.NoError(t, err)
	events, err := r.JetStream().Stream(t.Context(), stream.Name)
	require.NoError(t, err)
	require.NoError(t, events.Purge(t.Context(), jetstream.WithPurgeSequence(below)))
	letter := r.dead()[0]
	require.Equal(t, []any{"shop", "a1", uint64(1), `{"id":"a1"}`}, []any{letter.Source, letter.ID, letter.Offset, string(letter.Body)})

	require.NoError(t, r.consumer().RetryDead(t.Context(), 1))
	_, err = consumers.Release(t.Context(), r.Store, math.MaxUint64)
	require.NoError(t, err)
	r.run(config(consumers.Every), nil)
	require.EqualValues(t, 4, r.settle().Handled)
	below, err = consumers.Release(t.Context(), r.Store, math.MaxUint64)
	require.NoError(t, err)
	require.EqualValues(t, 7, below)
	kept, err := r.JetStream().Stream(t.Context(), consumers.KeptStream)
	require.NoError(t, err)
	require.Zero(t, kept.CachedInfo().State.Msgs)
}

func TestExportUnderLoadRestoresElsewhere(t *testing.T) {
	r := newRig(t)
	const count = 300
	var events []event.Event
	for i := range count {
		events = append(events, change(fmt.Sprint("r", i%2, "-"), int64(i)))
	}
	r.add(events...)
	exported := make(chan struct{})
	c := config(consumers.Latest)
	c.Lease = time.Second // the copy has to wait it out
	r.run(c, func(_ context.Context, d *consumers.Delivery) error {
		if d.Offset == count {
			<-exported
		}
		return nil
	})
	r.until(func(s consumers.Status) bool { return s.Handled > 10 })

	other := &rig{Server: streamtest.New(t), t: t}
	original, err := r.JetStream().Stream(t.Context(), consumers.StreamPrefix+"orders")
	require.NoError(t, err)
	_, err = other.JetStream().CreateStream(t.Context(), original.CachedInfo().Config)
	require.NoError(t, err)
	for msg, err := range r.consumer().Export(t.Context()) {
		require.NoError(t, err)
		_, err = other.JetStream().Publish(t.Context(), msg.Subject, msg.Data)
		require.NoError(t, err)
	}
	close(exported)
	other.add(events...)
	handled := other.until(func(consumers.Status) bool { return true }).Handled
	require.Greater(t, handled, uint64(10))
	other.run(config(consumers.Latest), nil)
	require.EqualValues(t, count, other.settle().Handled)
	require.Len(t, other.ids(), count-int(handled))
}

func TestACounterAndATimeDoNotResetEachOther(t *testing.T) {
	r := newRig(t)
	timed := func(at int64) event.Event {
		return with(change("a", at), func(e *event.Event) { e.Sequence.Kind = event.Clock })
	}
	r.add(change("a", 5), timed(200))
	stop := r.run(config(consumers.Latest), nil)
	r.settle()
	stop()
	r.add(change("a", 4), change("a", 6), timed(100), timed(300), change("a", 3))
	r.run(config(consumers.Latest), nil)
	r.settle()
	require.Equal(t, []string{"a5", "a200", "a6", "a300"}, r.ids())
}

package consumers_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/stream/embedded"
)

var errBroken = errors.New("broken")

func TestModesAcrossARestart(t *testing.T) {
	for mode, want := range map[consumers.Mode][]string{
		consumers.Latest: {"a0", "a5", "plain", "a70"},
		consumers.Every:  {"a0", "a5", "a3~", "plain", "a70"},
	} {
		t.Run(string(mode), func(t *testing.T) {
			r := newRig(t)
			r.add(change("a", 0), change("a", 5))
			stop := r.run(config(mode), nil)
			r.settle()
			stop()
			resend := func(e *event.Event) { e.ID += "-again" }
			r.add(change("a", 3), with(change("a", 5), resend),
				with(change("a", 0), func(e *event.Event) { e.ID, e.Sequence = "plain", event.Sequence{} }),
				change("a", 70), with(change("a", 3), resend), with(change("a", 0), resend),
				with(change("a", 99), func(e *event.Event) { e.Source = "other" }))
			r.run(config(mode), nil)
			status := r.settle()
			require.Equal(t, want, r.ids())
			require.EqualValues(t, len(want), status.Handled)
			require.EqualValues(t, 8, status.Handled+status.Stale+status.Repeats)

			require.Eventually(t, func() bool {
				durable, err := r.JetStream().Consumer(t.Context(), stream.Name, "orders")
				return err == nil && durable.CachedInfo().AckFloor.Stream >= 8 && durable.CachedInfo().NumPending == 0
			}, patience, 5*time.Millisecond)
		})
	}
}

func TestIdentityThatOutlivesTheDedupWindow(t *testing.T) {
	t.Parallel()
	r := &rig{Server: streamtest.NewWith(t, stream.Settings{DedupWindow: 100 * time.Millisecond}), t: t}
	first := with(change("a", 1), func(e *event.Event) { e.Sequence = event.Sequence{} })
	r.add(first)
	stop := r.run(config(consumers.Every), nil)
	r.settle()
	stop()
	same := r.resend(first)
	other := r.resend(with(first, func(e *event.Event) { e.ResourceID, e.Body = "b", []byte("other") }))
	r.run(config(consumers.Every), nil)
	r.settle()

	require.Equal(t, []string{"a1"}, r.ids())
	require.Equal(t, consumers.Duplicate, r.outcome(same).Fate)
	require.Equal(t, consumers.Conflict, r.outcome(other).Fate)
	q, err := r.Quarantined(t.Context(), 1)
	require.NoError(t, err)
	require.Equal(t, []any{event.Conflict, uint64(1), "other"}, []any{q.Reason, q.Original, string(q.Body)})
}

func TestFailuresEndAsDeadLettersAndTheResourceMovesOn(t *testing.T) {
	r := newRig(t)
	r.add(change("a", 1), change("a", 2), change("a", 3), change("a", 4), change("a", 5), change("a", 6), change("a", 7))
	c := config(consumers.Latest)
	c.Retry.Attempts, c.Timeout = 2, 20*time.Millisecond
	r.run(c, func(ctx context.Context, d *consumers.Delivery) error {
		switch d.ID {
		case "a1":
			return errBroken
		case "a2":
			return fmt.Errorf("wrapped: %w", consumers.Permanent(errBroken))
		case "a3":
			panic("boom")
		case "a4":
			<-ctx.Done()
			return ctx.Err()
		case "a5":
			runtime.Goexit()
		case "a6":
			return (*consumers.PermanentError)(nil)
		}
		return nil
	})
	status := r.settle()
	require.Equal(t, []string{"a1", "a1", "a2", "a3", "a3", "a4", "a4", "a5", "a5", "a6", "a6", "a7"}, r.ids())
	require.Equal(t, []uint64{1, 11, 6, 0}, []uint64{status.Handled, status.Failed, status.Dead, status.Retrying})
	dead := r.dead()
	for i, want := range []string{"broken", "wrapped: broken", "panic: boom", "timed out after 20ms", "ended its goroutine", "nil pointer"} {
		require.Contains(t, dead[i].Error, want)
	}
	require.Equal(t, 2, dead[0].Attempts)
	require.JSONEq(t, `{"id":"a1"}`, string(dead[0].Body))
}

func TestSnoozeIsFreeAndRetryAfterIsHonoured(t *testing.T) {
	r := newRig(t)
	r.add(change("a", 1))
	const wait = 50 * time.Millisecond
	results := []error{consumers.Snooze(wait), consumers.RetryAfter(errBroken, wait), nil}
	var calls []time.Time
	stop := r.run(config(consumers.Every), func(context.Context, *consumers.Delivery) error {
		calls = append(calls, time.Now())
		return results[len(calls)-1]
	})
	r.settle()
	stop()
	seen := r.deliveries()
	require.Equal(t, []int{1, 1, 2}, []int{seen[0].Attempt, seen[1].Attempt, seen[2].Attempt})
	require.GreaterOrEqual(t, min(calls[1].Sub(calls[0]), calls[2].Sub(calls[1])), wait)
}

func TestAttemptsSurviveARestartAndALowerLimit(t *testing.T) {
	r := newRig(t)
	r.add(change("a", 1))
	fail := func(context.Context, *consumers.Delivery) error { return errBroken }
	c := config(consumers.Every)
	stop := r.run(c, fail)
	r.until(func(s consumers.Status) bool { return s.Failed >= 3 })
	stop()
	failures := r.until(func(s consumers.Status) bool { return !s.Running }).Failed
	c.Retry.Attempts = 2
	r.run(c, fail)
	r.settle()
	require.EqualValues(t, failures+1, r.dead()[0].Attempts)
}

func TestBacklogBehindAFailingResourceDelaysNoOther(t *testing.T) {
	r := newRig(t)
	const backlog = 5000 // more than is ever held in memory or left unacknowledged
	r.fill(backlog, func(i int) event.Event { return change("stuck", int64(i)) })
	r.add(change("free", 1))
	c := config(consumers.Every)
	c.Concurrency, c.Retry = 1, consumers.Retry{Min: time.Hour}
	stop := r.run(c, func(_ context.Context, d *consumers.Delivery) error {
		if d.ResourceID == "stuck" {
			return errBroken
		}
		return nil
	})
	status := r.until(func(s consumers.Status) bool { return s.Handled == 1 && s.Lag == backlog })
	require.EqualValues(t, 1, status.Retrying)
	first, err := r.Event(t.Context(), 1)
	require.NoError(t, err)
	require.Equal(t, first.ReceivedAt, status.OldestWaiting)

	stop()
	r.add(change("free", 2))
	r.run(c, nil)
	r.until(func(s consumers.Status) bool { return s.Handled == 2 && s.Lag == backlog })
	require.Equal(t, []string{first.ID, "free1", "free2"}, r.ids(), "the wait outlasts a restart")
}

func TestResourcesRunInParallelUpToTheLimit(t *testing.T) {
	r := newRig(t)
	r.fill(40, func(i int) event.Event { return change(fmt.Sprint("r", i%10, "-"), int64(i)) })
	c := config(consumers.Every)
	c.Concurrency = 4
	var running atomic.Int32
	var crowded atomic.Bool
	release := make(chan struct{})
	r.run(c, func(context.Context, *consumers.Delivery) error {
		if running.Add(1) > 4 {
			crowded.Store(true)
		}
		defer running.Add(-1)
		<-release
		return nil
	})
	r.until(func(s consumers.Status) bool { return s.Position == 40 && running.Load() >= 4 })
	close(release)
	require.EqualValues(t, 40, r.settle().Handled)
	require.False(t, crowded.Load())
}

func TestShutdownGivesGraceAndCostsNoAttempt(t *testing.T) {
	r := newRig(t)
	r.add(change("quick", 1), change("slow", 1))
	c := config(consumers.Every)
	c.Grace, c.Retry.Attempts = 300*time.Millisecond, 1
	started, stopping := make(chan struct{}, 2), make(chan struct{})
	stop := r.run(c, func(ctx context.Context, d *consumers.Delivery) error {
		if err := d.SaveCheckpoint(ctx, []byte("half")); err != nil {
			return err
		}
		started <- struct{}{}
		if d.ResourceID == "quick" {
			<-stopping
			return nil
		}
		<-ctx.Done()
		return ctx.Err()
	})
	receive(t, started)
	receive(t, started)
	time.AfterFunc(20*time.Millisecond, func() { close(stopping) })
	began := time.Now()
	stop()
	require.GreaterOrEqual(t, time.Since(began), c.Grace)

	r.run(c, nil)
	require.Zero(t, r.settle().Failed)
	seen := r.deliveries()
	require.Len(t, seen, 3)
	require.Equal(t, []any{"slow1", 1, "half"}, []any{seen[2].ID, seen[2].Attempt, string(seen[2].Checkpoint())})
}

func TestLongHandlerKeepsItsLeaseAndAStandbyTakesOver(t *testing.T) {
	r := newRig(t)
	r.add(change("a", 1))
	c := config(consumers.Every)
	c.Lease = 3 * time.Second
	release := make(chan struct{})
	stopFirst := r.run(c, func(ctx context.Context, _ *consumers.Delivery) error {
		<-release
		return ctx.Err()
	})
	r.until(func(s consumers.Status) bool { return s.Running })
	began := time.Now()
	second := make(chan string, 9)
	r.runOn(r.Dial(), c, func(_ context.Context, d *consumers.Delivery) error {
		second <- d.ID
		return nil
	})
	r.until(func(s consumers.Status) bool { return len(s.Standbys) == 1 && time.Since(began) > c.Lease*5/4 })
	close(release)
	r.settle()
	stopFirst()
	r.add(change("a", 2))
	require.Equal(t, "a2", receive(t, second))
	require.Equal(t, []string{"a1"}, r.ids())
}

func TestCutOffCopyCancelsItsHandlersAndIsFenced(t *testing.T) {
	r := newRig(t)
	r.add(change("a", 1))
	c := config(consumers.Every)
	c.Lease = time.Second
	link := newLink(t, r.Server)
	started, ended := make(chan struct{}), make(chan error, 1)
	var calls atomic.Int32
	r.runOn(link.store, c, func(ctx context.Context, d *consumers.Delivery) error {
		if calls.Add(1) > 1 {
			return nil
		}
		if err := d.SaveCheckpoint(context.Background(), []byte("first")); err != nil {
			return err
		}
		close(started)
		<-ctx.Done()
		ended <- context.Cause(ctx)
		ended <- d.SaveCheckpoint(context.Background(), []byte("zombie"))
		return nil
	})
	receive(t, started)
	link.cut()
	require.ErrorContains(t, receive(t, ended), "lost its lease")

	r.run(c, func(context.Context, *consumers.Delivery) error { return consumers.Permanent(errBroken) })
	r.until(func(s consumers.Status) bool { return s.Dead == 1 })
	require.Equal(t, "first", string(r.deliveries()[0].Checkpoint()))
	link.mend()
	require.Error(t, receive(t, ended))
	status := r.until(func(s consumers.Status) bool { return len(s.Standbys) == 1 })
	require.Equal(t, []uint64{0, 1}, []uint64{status.Handled, status.Dead}, "the old copy's success is not stored")
}

func TestOutcomesOutlastAnOutage(t *testing.T) {
	r := newRig(t)
	r.add(change("a", 1))
	c := config(consumers.Every)
	c.Lease = time.Second
	started, lapsed := make(chan struct{}), make(chan struct{})
	r.run(c, func(ctx context.Context, d *consumers.Delivery) error {
		if d.ID == "a1" {
			close(started)
			<-ctx.Done()
			close(lapsed)
		}
		return nil
	})
	receive(t, started)
	r.Stop()
	receive(t, lapsed)
	r.Start()
	r.add(change("a", 2))
	r.until(func(s consumers.Status) bool { return s.Handled == 2 })
	require.Equal(t, []string{"a1", "a2"}, r.ids())
}

func TestLeaseEndsWithTheProcessThatEmbedsTheServer(t *testing.T) {
	t.Parallel()
	options := embedded.Options{Dir: t.TempDir(), Log: zerolog.Nop()}
	start := func() (*embedded.Server, *rig) {
		server, err := embedded.Start(t.Context(), options)
		require.NoError(t, err)
		t.Cleanup(server.Close)
		js, err := server.Connect()
		require.NoError(t, err)
		t.Cleanup(js.Conn().Close)
		store, err := stream.Provision(t.Context(), js, stream.Settings{})
		require.NoError(t, err)
		return server, &rig{Server: &streamtest.Server{Store: store}, t: t}
	}
	c := config(consumers.Every)
	c.Lease = time.Hour
	server, r := start()
	stop := r.run(c, nil)
	r.settle()
	require.NoError(t, server.Restart())
	require.Eventually(t, func() bool { return r.JetStream().Conn().Flush() == nil }, patience, 5*time.Millisecond)
	require.True(t, r.until(func(consumers.Status) bool { return true }).Running, "the process has outlived a restart in place")

	r.Close()
	stop()
	server.Close()
	_, r = start()
	r.add(change("a", 1))
	r.run(c, nil)
	r.until(func(s consumers.Status) bool { return s.Handled == 1 })
}

func TestDurableIsMendedWhenDeletedOrRobbed(t *testing.T) {
	r := newRig(t)
	c := config(consumers.Every)
	c.Lease = time.Second
	r.run(c, nil)
	r.add(change("a", 1))
	r.settle()
	var durable jetstream.Consumer
	require.Eventually(t, func() bool {
		var err error
		durable, err = r.JetStream().Consumer(t.Context(), stream.Name, "orders")
		return err == nil
	}, patience, 5*time.Millisecond)
	thief, err := durable.Consume(func(msg jetstream.Msg) { _ = msg.Ack() })
	require.NoError(t, err)
	r.add(change("a", 2), change("a", 3), change("a", 4), change("a", 5))
	thief.Stop()
	r.until(func(s consumers.Status) bool { return s.Handled == 5 })

	require.Eventually(t, func() bool {
		return r.JetStream().DeleteConsumer(t.Context(), stream.Name, "orders") == nil
	}, patience, 5*time.Millisecond)
	r.add(change("a", 6))
	r.until(func(s consumers.Status) bool { return s.Handled == 6 })
	require.Equal(t, []string{"a1", "a2", "a3", "a4", "a5", "a6"}, r.ids())
}

func TestChangedSelectionLosesNothing(t *testing.T) {
	r := newRig(t)
	refund := func(e *event.Event) { e.Type = "refund.made" }
	events := r.add(change("a", 1), with(change("b", 1), refund), change("c", 1), change("c", 2), with(change("c", 3), refund))
	c := config(consumers.Every)
	c.Types, c.Retry = event.Types{"order.*"}, consumers.Retry{Min: time.Hour}
	stop := r.run(c, func(_ context.Context, d *consumers.Delivery) error {
		if d.ID == "c1" {
			return errBroken
		}
		return nil
	})
	r.until(func(s consumers.Status) bool { return s.Position == 5 && s.Handled == 1 && s.Retrying == 1 })
	stop()
	require.Equal(t, consumers.NotSelected, r.outcome(events[1]).Fate)

	c.Types = event.Types{"refund.*"}
	stop = r.run(c, nil)
	r.until(func(s consumers.Status) bool { return s.Handled == 3 })
	stop()
	require.Contains(t, r.dead()[0].Error, "no longer select")
	require.Equal(t, consumers.NotSelected, r.outcome(events[3]).Fate)
	require.Equal(t, consumers.Applied, r.outcome(events[0]).Fate, "under the earlier selection")

	c.Types = nil
	r.run(c, nil)
	r.settle()
	require.ElementsMatch(t, []string{"a1", "c1", "b1", "c3", "c2~"}, r.ids())
}

func TestLargestBodiesAndCheckpointsPass(t *testing.T) {
	r := newRig(t)
	body := make([]byte, r.MaxBody())
	large := func(e *event.Event) { e.Body = body }
	r.add(change("a", 1), with(change("a", 2), large), with(change("a", 3), large), change("b", 1))
	var size atomic.Int64
	r.runOn(r.Store, config(consumers.Every), func(_ context.Context, d *consumers.Delivery) error {
		if d.Attempt == 1 {
			return errBroken
		}
		if d.ID == "a1" {
			return d.SaveCheckpoint(t.Context(), make([]byte, consumers.MaxCheckpoint))
		}
		if d.SaveCheckpoint(t.Context(), make([]byte, consumers.MaxCheckpoint+1)) == nil {
			return consumers.Permanent(errBroken)
		}
		size.Add(int64(len(d.Body)))
		return nil
	})
	require.EqualValues(t, 4, r.settle().Handled)
	require.Greater(t, size.Load(), int64(2*len(body)))
}

func TestForeignMessageIsADeadLetter(t *testing.T) {
	r := newRig(t)
	_, err := r.JetStream().Publish(t.Context(), "webhooks.shop.order.a", []byte("by hand"))
	require.NoError(t, err)
	r.add(change("a", 1))
	r.run(config(consumers.Every), nil)
	r.settle()
	require.Equal(t, []string{"a1"}, r.ids())
	require.Contains(t, r.dead()[0].Error, "not an event")
}

func TestConsumerWorksWhileTheStreamIsFull(t *testing.T) {
	t.Parallel()
	r := &rig{Server: streamtest.NewWith(t, stream.Settings{MaxBytes: 4096}), t: t}
	stored := int64(0)
	for ; ; stored++ {
		if _, err := r.Append(t.Context(), change("a", stored)); err != nil {
			break
		}
	}
	r.run(config(consumers.Every), nil)
	require.EqualValues(t, stored, r.settle().Handled)
}

func TestRunRefusesWhatItCannotGoOnFrom(t *testing.T) {
	r := newRig(t)
	run := func(store *stream.Store, c consumers.Config) error {
		return consumers.Run(t.Context(), store, c, func(context.Context, *consumers.Delivery) error { return nil })
	}
	for want, edit := range map[string]func(*consumers.Config){
		"consumer name":     func(c *consumers.Config) { c.Name = "a.b" },
		"at least one":      func(c *consumers.Config) { c.Sources = nil },
		"wildcards":         func(c *consumers.Config) { c.Sources = []string{"*"} },
		"mode must be":      func(c *consumers.Config) { c.Mode = "newest" },
		"must not be below": func(c *consumers.Config) { c.Retry.Min = time.Hour },
	} {
		c := config(consumers.Every)
		edit(&c)
		require.ErrorContains(t, run(r.Store, c), want)
	}

	closing, done := r.Dial(), make(chan error)
	go func() { done <- run(closing, consumers.Config{Name: "closing", Sources: []string{"shop"}}) }()
	r.add(change("a", 1))
	stop := r.run(config(consumers.Every), nil)
	r.settle()
	stop()
	closing.Close()
	require.ErrorIs(t, receive(t, done), nats.ErrConnectionClosed)

	state, err := r.JetStream().Stream(t.Context(), consumers.StreamPrefix+"orders")
	require.NoError(t, err)
	later := state.CachedInfo().Config
	later.Metadata["bridge.format"] = "2"
	_, err = r.JetStream().UpdateStream(t.Context(), later)
	require.NoError(t, err)
	require.ErrorContains(t, run(r.Store, config(consumers.Every)), "upgrade it")
}

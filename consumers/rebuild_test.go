package consumers_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/offsets"
)

func TestRebuildFencesAnInstanceThatHasNotNoticed(t *testing.T) {
	r := newRig(t)
	r.add(change("a", 1), change("stuck", 1))
	c := config(consumers.Every)
	c.Lease = time.Second
	var mended atomic.Bool
	r.run(c, func(ctx context.Context, d *consumers.Delivery) error {
		if mended.Load() {
			return nil
		}
		return mixed(ctx, d) // it commits all the time
	})
	r.eventually(func() bool { return slices.Equal(r.ledger().Progress["orders"].Unfinished, offsets.Of(2)) })
	r.deleteLargest()
	require.EqualValues(t, 1, r.rebuild(nil).Queued)
	mended.Store(true)
	r.until(func(s consumers.Status) bool { return s.Handled == 2 })
	require.NoError(t, consumers.Verify(t.Context(), r.Store, "orders"))
	require.Len(t, slices.DeleteFunc(r.ids(), func(id string) bool { return id != "a1" }), 1)
}

func TestLostOrderKeepsThePauseAndItsNumber(t *testing.T) {
	r := newRig(t)
	stop := r.run(config(consumers.Every), nil)
	r.settle()
	require.NoError(t, r.consumer().Pause(t.Context()))
	stop()
	order, err := r.stream(ordersState).GetLastMsgForSubject(t.Context(), "bridge.consumer.orders.order")
	require.NoError(t, err)
	require.NoError(t, r.stream(ordersState).DeleteMsg(t.Context(), order.Sequence))
	require.ErrorIs(t, r.consumer().Resume(t.Context()), consumers.ErrDamaged)
	r.until(blocked)

	r.rebuild(nil)
	r.add(change("a", 1))
	r.run(config(consumers.Every), nil)
	r.until(func(s consumers.Status) bool { return s.Running && s.Activity() == "paused" })
	require.NoError(t, r.consumer().Resume(t.Context()))
	require.EqualValues(t, 1, r.settle().Handled)
}

func TestRebuildTakesPrunedEventsFromTheBackup(t *testing.T) {
	for name, want := range map[string][]string{"with": {"stuck1", "stuck2"}, "without": {"stuck1", "stuck2", "a1~"}} {
		t.Run(name, func(t *testing.T) {
			r := newLossyRig(t)
			first := r.leaveMixed(consumers.Every)[0]
			var backup iter.Seq2[*jetstream.RawStreamMsg, error]
			if name == "with" {
				backup = backupOf(r.export())
			}
			r.prune(2)
			require.NoError(t, r.JetStream().DeleteStream(t.Context(), ordersState))
			require.Contains(t, fmt.Sprint(r.rebuild(backup).Unknown), "newest sequence of a resource whose events were pruned")
			r.resend(first)
			r.run(config(consumers.Every), nil)
			r.settle()
			require.ElementsMatch(t, want, r.ids())
			require.Equal(t, name == "with", r.dead()[0].Error == errBroken.Error())
		})
	}
}

func TestUncertainEventBehindAFinishedOneBecomesADeadLetter(t *testing.T) {
	r := newRig(t)
	events := r.add(plain("a", 1), plain("a", 2))
	c := config(consumers.Latest)
	c.Retry = consumers.Retry{Min: time.Hour}
	stop := r.run(c, func(_ context.Context, d *consumers.Delivery) error {
		if d.ID == "a1" {
			return consumers.Permanent(errBroken)
		}
		return nil
	})
	r.settle()
	stop()
	earlier := r.ledger().Progress["orders"]
	require.NoError(t, r.consumer().RetryDead(t.Context(), events[0].Offset))
	stop = r.run(c, func(context.Context, *consumers.Delivery) error { return errBroken })
	r.until(func(s consumers.Status) bool { return s.Retrying == 1 })
	stop()
	require.NoError(t, r.Ledger().RecordProgress(t.Context(), "orders", earlier))
	r.deleteLargest()

	rebuilt := r.rebuild(nil)
	require.Equal(t, []uint64{0, 1}, []uint64{rebuilt.Queued, rebuilt.Dead})
	require.Contains(t, r.dead()[0].Error, "a later event of its resource was")
}

func TestRebuildNeverTakesAResourceBack(t *testing.T) {
	for mode, want := range map[consumers.Mode][]string{
		consumers.Latest: {"a3", "a4", "a5"},
		consumers.Every:  {"a2~", "a3", "a4", "a5"},
	} {
		t.Run(string(mode), func(t *testing.T) {
			r := newRig(t)
			r.add(change("a", 1))
			stop := r.run(config(mode), nil)
			r.eventually(func() bool { p := r.ledger().Progress["orders"]; return p.Position == 1 && len(p.Unfinished) == 0 })
			beforeCrash := r.ledger().Progress["orders"]
			r.add(change("a", 2), change("a", 3))
			r.settle()
			stop()
			require.NoError(t, r.Ledger().RecordProgress(t.Context(), "orders", beforeCrash))
			require.NoError(t, r.JetStream().DeleteStream(t.Context(), ordersState))
			require.NoError(t, r.Ledger().RecordProblem(t.Context(), "orders", consumers.ErrDamaged.Error()))
			later := []event.Event{change("a", 4), change("a", 5)}
			for i := range later {
				later[i].ReceivedAt = time.Now()
			}
			r.add(later...)

			delivered := len(r.ids())
			r.rebuild(nil)
			r.run(config(mode), nil)
			r.settle()
			require.Equal(t, want, r.ids()[delivered:])
		})
	}
}

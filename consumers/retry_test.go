package consumers_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
)

var errRefused = errors.New("refused")

func TestANewScheduleShortensOnlyOurOwnWaits(t *testing.T) {
	for name, retry := range map[string]consumers.Retry{
		"shorter waits":  {Max: time.Millisecond},
		"fewer attempts": {Attempts: 1, Min: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			r, c := newRig(t), config(consumers.Latest)
			c.Retry, c.Concurrency = consumers.Retry{Min: time.Hour}, 1
			r.add(change("asked", 1), change("a", 1), change("a", 2))
			stop := r.run(c, func(_ context.Context, d *consumers.Delivery) error {
				if d.ResourceID == "asked" {
					return consumers.RetryAfter(errRefused, time.Hour)
				}
				return errRefused
			})
			r.until(func(s consumers.Status) bool { return s.Retrying == 2 })
			stop()

			c.Retry = retry
			r.run(c, nil)
			r.until(func(s consumers.Status) bool { return s.Handled >= 2 })
			require.Equal(t, []string{"asked1", "a1", "a1", "a2"}, r.ids())
		})
	}
}

func (r *rig) replayAll() {
	plan, err := r.consumer().PlanReplay(r.t.Context(), consumers.Replay{})
	require.NoError(r.t, err)
	require.NoError(r.t, r.consumer().Replay(r.t.Context(), plan))
	r.settle()
}

func TestARetriedDeadLetterOfAReplayDoesNotGoBack(t *testing.T) {
	r := newRig(t)
	events := r.add(change("a", 1), change("a", 2))
	r.run(config(consumers.Latest), func(_ context.Context, d *consumers.Delivery) error {
		if d.Replay && d.ID == "a1" {
			return consumers.Permanent(errRefused)
		}
		return nil
	})
	r.settle()
	r.replayAll()
	require.NoError(t, r.consumer().RetryDead(t.Context(), events[0].Offset))
	r.settle()
	require.Equal(t, []string{"a1", "a2", "a1~", "a2"}, r.ids())
	require.Equal(t, consumers.Applied, r.outcome(events[0]).Fate)
}

func TestAFailedReplayDoesNotMakeADeadLetterApplied(t *testing.T) {
	r := newRig(t)
	ev := r.add(change("a", 1))[0]
	r.run(config(consumers.Every), func(context.Context, *consumers.Delivery) error { return consumers.Permanent(errRefused) })
	r.settle()
	r.replayAll()
	require.NoError(t, r.consumer().DropDead(t.Context(), ev.Offset))
	require.Equal(t, []string{"a1", "a1"}, r.ids())
	require.Equal(t, consumers.Discarded, r.outcome(ev).Fate)
}

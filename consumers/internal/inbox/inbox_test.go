package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/ordering"
)

func TestLatestAppliesOnlyWhatIsNewer(t *testing.T) {
	onEveryInbox(t, func(t *testing.T, db *database) {
		deliver(t, db.inbox(succeed), deliveries(consumers.Latest,
			"a0", "a0", "a9", "a5", "a9 again", "b5", "a", "a", "a again", "a7", "a9007199254740993", "a9007199254740992")...)
		require.Equal(t, []string{"a0", "a9", "b5", "a", "a again", "a9007199254740993"}, db.effects())
	})
}

func TestEveryAppliesALateEventOnceAndMarksIt(t *testing.T) {
	onEveryInbox(t, func(t *testing.T, db *database) {
		deliver(t, db.inbox(succeed), deliveries(consumers.Every, "a9", "a5", "a5", "a5 again", "a9 again", "a10")...)
		require.Equal(t, []string{"a9", "a5 stale", "a10"}, db.effects())
	})
}

func TestAgreesWithTheRuntimesRule(t *testing.T) {
	onEveryInbox(t, func(t *testing.T, db *database) {
		random := rand.New(rand.NewPCG(1, 2))
		handle := db.inbox(succeed)
		var want []string
		for resource := range 12 {
			mode := []consumers.Mode{consumers.Latest, consumers.Every}[resource%2]
			var highest event.Sequence
			applied := map[event.Sequence]bool{}
			for i := range 10 {
				d := delivery(mode, fmt.Sprintf("%c %d", 'a'+resource, i))
				d.Sequence = event.Sequence{Kind: event.SequenceKind(resource % 3), Value: random.Int64N(6) - 1}
				deliver(t, handle, d)
				if verdict := ordering.Judge(mode, d.Sequence, highest, applied[d.Sequence]); verdict.Deliver() {
					d.Stale = verdict == ordering.Late
					highest, applied[d.Sequence] = ordering.Max(highest, d.Sequence), true
					want = append(want, effectOf(d)[1].(string))
				}
			}
		}
		require.Equal(t, want, db.effects())
	})
}

func TestConsumersAndSourcesKeepTheirOwnRecords(t *testing.T) {
	onEveryInbox(t, func(t *testing.T, db *database) {
		all := deliveries(consumers.Latest, "a2", "a2", "a2", "a1")
		all[1].Consumer, all[2].Source, all[3].ResourceType = "audit", "other", "invoice"
		deliver(t, db.inbox(succeed), all...)
		require.Equal(t, []string{"a2", "a2", "a2", "a1"}, db.effects())
	})
}

func TestFailureLeavesNeitherEffectNorRecord(t *testing.T) {
	onEveryInbox(t, func(t *testing.T, db *database) {
		d := delivery(consumers.Latest, "a9")
		failure := consumers.Permanent(errors.New("no such order"))
		require.ErrorIs(t, settle(t.Context(), db.inbox(func() error { return failure }), d), failure)
		require.Panics(t, func() { _ = settle(t.Context(), db.inbox(func() error { panic("bug") }), d) })
		ctx, cancel := context.WithCancel(t.Context())
		require.Error(t, settle(ctx, db.inbox(func() error { cancel(); return nil }), d))
		refused := delivery(consumers.Latest, "a9")
		refused.ID = "refused"
		require.Error(t, settle(t.Context(), db.inbox(succeed), refused))
		require.Empty(t, db.effects())

		deliver(t, db.inbox(succeed), delivery(consumers.Latest, "a8"), d)
		require.Equal(t, []string{"a8", "a9"}, db.effects())
		deliver(t, db.inbox(func() error { return failure }), d)
	})
}

func TestReplaySkipsAndReapplyTakesEffectOncePerOrder(t *testing.T) {
	onEveryInbox(t, func(t *testing.T, db *database) {
		old, unseen := delivery(consumers.Latest, "a1"), delivery(consumers.Latest, "b")
		replay := *old
		replay.Replay, replay.ReplayID = true, "first"
		deliver(t, db.inbox(succeed), old, &replay, delivery(consumers.Latest, "a3"),
			reapplied(old, "second"), reapplied(old, "second"), reapplied(old, "third"), delivery(consumers.Latest, "a2"),
			reapplied(unseen, "third"), unseen)
		require.Equal(t, []string{"a1", "a3", "a1 stale", "a1 stale", "b"}, db.effects())
	})
}

func TestProcessesRacingApplyOnceAndNeverBackwards(t *testing.T) {
	onEveryInbox(t, func(t *testing.T, db *database) {
		var racers errgroup.Group
		for range 3 {
			handle := db.another().inbox(succeed)
			for _, resource := range "abcd" {
				for offset := range 2 {
					racers.Go(func() (err error) {
						for i := 10 + offset; i < 30 && err == nil; i += 2 {
							err = errors.Join(
								settle(t.Context(), handle, delivery(consumers.Latest, fmt.Sprintf("%c%d", resource, i))),
								settle(t.Context(), handle, delivery(consumers.Latest, fmt.Sprintf("z %c%d", resource, i))))
						}
						return err
					})
				}
			}
		}
		require.NoError(t, racers.Wait())

		last := map[byte]string{}
		var unordered []string
		for _, id := range db.effects() {
			if id[0] == 'z' {
				unordered = append(unordered, id)
				continue
			}
			require.Greater(t, id, last[id[0]])
			last[id[0]] = id
		}
		require.Equal(t, map[byte]string{'a': "a29", 'b': "b29", 'c': "c29", 'd': "d29"}, last)
		require.Len(t, unordered, 80)
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(unordered))), 80)
	})
}

func TestEventWaitsAtNoCostWhileAnotherProcessHasIt(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db *database) {
		d, takeover := delivery(consumers.Every, "a1"), db.another().inbox(succeed)
		err := settle(t.Context(), db.inbox(func() error {
			require.ErrorAs(t, takeover(t.Context(), d), new(*consumers.SnoozeError))
			return nil
		}), d)
		t.Log("the first process ended with", err)
		deliver(t, takeover, d)
		require.Equal(t, []string{"a1"}, db.effects())
	})
}

func TestTablesComeBackInAReplacedDatabase(t *testing.T) {
	onEveryInbox(t, func(t *testing.T, db *database) {
		handle, d := db.inbox(succeed), delivery(consumers.Every, "a2")
		deliver(t, handle, delivery(consumers.Every, "a1"))
		db.exec(`DROP TABLE bridge_inbox`)
		require.ErrorContains(t, handle(t.Context(), d), "bridge_inbox")
		deliver(t, handle, d)
		require.Equal(t, []string{"a1", "a2"}, db.effects())
	})
}

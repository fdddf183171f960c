package ordering_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/ordering"
)

func TestJudge(t *testing.T) {
	counter := func(n int64) event.Sequence { return event.Sequence{Kind: event.Counter, Value: n} }
	clock := func(n int64) event.Sequence { return event.Sequence{Kind: event.Clock, Value: n} }
	var none event.Sequence
	for name, c := range map[string]struct {
		sequence, highest event.Sequence
		applied           bool
		latest, every     ordering.Verdict
	}{
		"first, at zero":           {counter(0), none, false, ordering.Fresh, ordering.Fresh},
		"after a gap":              {counter(9), counter(2), false, ordering.Fresh, ordering.Fresh},
		"late":                     {counter(0), counter(2), false, ordering.Stale, ordering.Late},
		"late and applied":         {counter(1), counter(2), true, ordering.Stale, ordering.Repeat},
		"the applied one again":    {counter(2), counter(2), true, ordering.Repeat, ordering.Repeat},
		"the failed one again":     {counter(2), counter(2), false, ordering.Fresh, ordering.Fresh},
		"no sequence":              {none, counter(2), true, ordering.Fresh, ordering.Fresh},
		"a tie in time":            {clock(2), clock(2), true, ordering.Fresh, ordering.Fresh},
		"an earlier time":          {clock(1), clock(2), false, ordering.Stale, ordering.Late},
		"a counter after the time": {counter(1), clock(2), false, ordering.Fresh, ordering.Fresh},
	} {
		require.Equal(t, c.latest, ordering.Judge(ordering.Latest, c.sequence, c.highest, c.applied), name)
		require.Equal(t, c.every, ordering.Judge(ordering.Every, c.sequence, c.highest, c.applied), name)
	}
}

func TestAnyArrivalOrderConverges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		arrivals := rapid.SliceOfN(rapid.Int64Range(-3, 12), 1, 30).Draw(t, "arrivals")
		apply := func(mode ordering.Mode) (applied []int64) {
			var highest event.Sequence
			for _, value := range arrivals {
				sequence := event.Sequence{Kind: event.Counter, Value: value}
				if ordering.Judge(mode, sequence, highest, slices.Contains(applied, value)).Deliver() {
					highest, applied = ordering.Max(highest, sequence), append(applied, value)
				}
			}
			return applied
		}
		latest := apply(ordering.Latest)
		require.IsIncreasing(t, latest)
		require.Equal(t, slices.Max(arrivals), latest[len(latest)-1])
		require.ElementsMatch(t, slices.Compact(slices.Sorted(slices.Values(arrivals))), apply(ordering.Every))
	})
}

func TestLanesKeepOrderAndLendEachOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var lanes ordering.Lanes[int, int]
		now, items := time.Unix(1, 0), 0
		queued, due, taken := map[int][]int{}, map[int]time.Time{}, map[int]*ordering.Lane[int, int]{}
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				key := rapid.IntRange(0, 3).Draw(t, "key")
				items++
				queued[key] = append(queued[key], items)
				lanes.Push(key, items, time.Time{})
			},
			"wait": func(*rapid.T) { now = now.Add(time.Second) },
			"take": func(t *rapid.T) {
				var free []int
				for key, queue := range queued {
					if len(queue) > 0 && taken[key] == nil && !due[key].After(now) {
						free = append(free, key)
					}
				}
				lane := lanes.Take(now)
				require.Equal(t, len(free) == 0, lane == nil)
				if lane != nil {
					require.Contains(t, free, lane.Key)
					require.Equal(t, queued[lane.Key], lane.Items)
					taken[lane.Key] = lane
				}
			},
			"return": func(t *rapid.T) {
				key := rapid.IntRange(0, 3).Draw(t, "key")
				lane := taken[key]
				if lane == nil {
					return
				}
				due[key] = now.Add(time.Duration(rapid.IntRange(0, 3).Draw(t, "sleep")) * time.Second)
				if due[key].Equal(now) {
					lane.Pop()
					queued[key], due[key] = queued[key][1:], time.Time{}
				}
				lanes.Return(lane, due[key])
				delete(taken, key)
			},
		})
	})
}

func TestRetriesAndNewWorkTakeTurns(t *testing.T) {
	var lanes ordering.Lanes[string, int]
	now := time.Now()
	for i, key := range []string{"retry1", "retry2", "retry3"} {
		lanes.Push(key, 0, now.Add(time.Duration(i-3)))
	}
	lanes.Push("new", 0, time.Time{})
	var order []string
	for lane := lanes.Take(now); lane != nil; lane = lanes.Take(now) {
		order = append(order, lane.Key)
	}
	require.Equal(t, []string{"retry1", "new", "retry2", "retry3"}, order)
}

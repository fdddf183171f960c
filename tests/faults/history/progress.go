package history

import (
	"slices"
	"time"
)

// MaxWait is how long a healthy event may wait with no fault on and no earlier
// event left to wait for. It covers an election, a lease and the longest backoff.
const MaxWait = 30 * time.Second

// finishedAt returns when each event first needed no further attempt, by id.
func finishedAt(calls []Call) map[string]time.Time {
	finished := map[string]time.Time{}
	for _, call := range slices.Backward(calls) {
		if call.Outcome.finishes() {
			finished[call.ID] = call.At
		}
	}
	return finished
}

// checkComplete works out from the stream alone which events were due, and
// tests that each took effect.
func (w *walk) checkComplete() {
	finished := finishedAt(w.calls)
	top := int64(NoSequence)
	for _, e := range w.lane.events {
		top = max(top, e.Sequence)
	}
	highest, seen := int64(NoSequence), map[int64]bool{}
	for _, e := range w.lane.events {
		due, tookEffect := true, w.last[e.ID].Outcome == Applied
		if e.Sequence != NoSequence {
			due = e.Sequence > highest || !w.consumer.Latest && !seen[e.Sequence]
			// A dead letter that is retried after a newer event is rightly dropped.
			tookEffect = w.applied[e.Sequence] != "" || w.consumer.Latest && e.Sequence < top
		}
		highest, seen[e.Sequence] = max(highest, e.Sequence), true
		switch _, done := finished[e.ID]; {
		case !due || w.gone[e.ID]:
		case !done && w.consumer.Latest && w.overtakenInRebuild(e):
		case w.lost[e.ID] && !tookEffect:
			w.report(Accounted, "recovered but never applied", "%s missed %s, first at offset %d", w.consumer.Name, e.ID, e.Offset)
		case !w.lost[e.ID] && (!done || !tookEffect):
			w.report(Delivered, "never applied", "%s missed %s, at offset %d", w.consumer.Name, e.ID, e.Offset)
		}
	}
}

// checkWaits tests that healthy events were finished while others were still
// failing, and in good time. A backlog is no wait: an event's time begins when
// it is stored and every healthy event before it is finished.
func (c *checker) checkWaits(consumer *Consumer) {
	if consumer.Blocked {
		return
	}
	faults := slices.SortedFunc(slices.Values(c.Faults), func(a, b Fault) int { return a.From.Compare(b.From) })
	finished := finishedAt(consumer.Calls)
	var backlogDone time.Time
	for _, e := range c.events {
		at, done := finished[e.ID]
		if !done || c.lost[e.ID] || slices.Contains(c.Failing, e.Resource) {
			continue
		}
		if !c.Released.IsZero() && at.After(c.Released) {
			c.report(Isolated, "held up", "%s got %s only after the failing were released", consumer.Name, e.ID)
		}
		if since := later(backlogDone, e.At); at.Sub(since) > min(c.verdict.LongestWait, MaxWait) {
			wait := longestCalm(faults, since, at)
			if c.verdict.LongestWait = max(c.verdict.LongestWait, wait); wait > MaxWait {
				c.report(Isolated, "waited without cause", "%s got %s at %s, after %s with no fault on", consumer.Name, e.ID, at.Format(time.TimeOnly), wait.Round(time.Second))
			}
		}
		backlogDone = later(backlogDone, at)
	}
}

package history

import (
	"slices"
	"strings"
)

// lane is what happened to one resource in one consumer.
type lane struct {
	events []Stored // selected, in stream order
	calls  []Call
}

func (c *checker) checkConsumer(consumer *Consumer) {
	lanes := map[string]*lane{}
	var inOrder []*lane
	for _, e := range c.events {
		if !consumer.selects(e.Event) {
			continue
		}
		if lanes[e.Resource] == nil {
			lanes[e.Resource] = &lane{}
			inOrder = append(inOrder, lanes[e.Resource])
		}
		lanes[e.Resource].events = append(lanes[e.Resource].events, e)
	}
	for _, call := range consumer.Calls {
		e, found := c.stored(call.ID)
		if !found || !consumer.selects(e.Event) {
			c.report(Delivered, "handed an event that is not its own", "%s got %s", consumer.Name, call.ID)
			continue
		}
		if !c.hadBody(call.ID, call.Body) {
			c.report(Delivered, "wrong body", "%s got a body for %s that was never stored, at %s", consumer.Name, call.ID, clock(call))
		}
		lanes[e.Resource].calls = append(lanes[e.Resource].calls, call)
	}
	stragglers := map[Run][]string{}
	for _, l := range inOrder {
		w := walk{checker: c, lane: l, consumer: consumer, stragglers: stragglers, highest: NoSequence, furthest: -1}
		w.check()
	}
	c.checkWaits(consumer)
}

// walk follows the calls of one lane.
type walk struct {
	*checker
	*lane
	consumer *Consumer
	// stragglers are the resources that each process has made a late call for
	// since a commit.
	stragglers map[Run][]string

	previous Call
	last     map[string]Call  // by id
	applied  map[int64]string // ids by sequence
	highest  int64            // sequence delivered
	furthest int              // position delivered
}

func (w *walk) check() {
	w.last, w.applied = map[string]Call{}, map[int64]string{}
	for _, call := range w.calls {
		e, _ := w.stored(call.ID)
		if w.straggles(call, e) {
			w.verdict.Stragglers++
			w.verdict.Repeats++
			continue
		}
		w.checkOverlap(call)
		w.checkRepeat(call, e)
		w.checkOrder(call, e)
		w.previous, w.last[call.ID] = call, call
		w.highest, w.furthest = max(w.highest, e.Sequence), max(w.furthest, w.position[e.ID])
	}
	if !w.Released.IsZero() {
		w.checkComplete()
	}
}

// straggles reports whether a call is the one thing that no lease can prevent.
// A process that is frozen just before it sends a call sends it when it wakes,
// though a standby has since delivered that event and gone on. So the event is
// not new to the sink, and a freeze has at most one such call per worker, each
// for another resource.
func (w *walk) straggles(call Call, e Stored) bool {
	earlier, known := w.last[call.ID]
	retried := earlier.Outcome == Rejected && call.Outcome != Rejected && !w.consumer.Latest
	if w.consumer.SQL || !known || retried || w.previous.ID == call.ID || !w.disrupted(w.consumer, call, call.At, Freezes) {
		return false
	}
	since := Run{Process: call.Process, From: w.exposureOf(w.consumer, call).from}
	late := w.stragglers[since]
	if len(late) == w.consumer.Concurrency || slices.Contains(late, e.Resource) {
		return false
	}
	w.stragglers[since] = append(late, e.Resource)
	return true
}

// excused reports whether a fault explains that a call came while, or after, an
// earlier one did its work: the earlier one's outcome could not be synced, or the
// later one was held back. SQL has no excuse.
func (w *walk) excused(earlier, call Call) bool {
	return !w.consumer.SQL && (w.disrupted(w.consumer, earlier, call.At, StopsCommits, Freezes) || w.disrupted(w.consumer, call, call.At, Freezes))
}

// checkOverlap tests that a resource has one call at a time. The sink learns late
// that a caller gave up, so the end of an abandoned call says nothing.
func (w *walk) checkOverlap(call Call) {
	if before := w.previous; call.At.Before(before.Ended) && before.Outcome != Abandoned && !w.excused(before, call) {
		w.report(Ordered, "calls overlap", "%s got %s at %s, while %s of %s was running", w.consumer.Name, call.ID, clock(call), before.ID, clock(before))
	}
}

// checkRepeat allows a call after a success only where a fault kept the success
// from being recorded. It is then still the resource's last call, unless the
// consumer's state was rebuilt.
func (w *walk) checkRepeat(call Call, e Stored) {
	name, earlier := w.consumer.Name, w.last[call.ID]
	switch {
	case earlier.Outcome != Applied:
	case w.consumer.SQL:
		w.report(Delivered, "applied twice", "%s applied %s at %s and %s", name, e.ID, clock(earlier), clock(call))
	case w.forgotten(w.consumer, earlier, call):
		w.verdict.Repeats++
	case w.previous.ID != call.ID:
		w.report(Delivered, "repeated after its resource moved on", "%s got %s at %s and %s", name, e.ID, clock(earlier), clock(call))
	case !w.excused(earlier, call):
		w.report(Delivered, "repeated without cause", "%s got %s at %s and %s", name, e.ID, clock(earlier), clock(call))
	default:
		w.verdict.Repeats++
	}
	if call.Outcome == Applied && e.Sequence != NoSequence {
		if other, twice := w.applied[e.Sequence]; twice && other != e.ID {
			w.report(Delivered, "applied twice", "%s applied %s and %s, one a replay of the other", name, other, e.ID)
		}
		w.applied[e.Sequence] = e.ID
	}
}

func (w *walk) checkOrder(call Call, e Stored) {
	name, late := w.consumer.Name, e.Sequence < w.highest
	_, known := w.last[call.ID]
	behind := w.position[e.ID] < w.furthest
	switch {
	case late && w.consumer.Latest:
		w.report(Ordered, "went back", "%s got sequence %d of %s after %d, at %s", name, e.Sequence, e.Resource, w.highest, clock(call))
	case late && !call.Stale:
		w.report(Ordered, "late but not marked stale", "%s got sequence %d of %s after %d, at %s", name, e.Sequence, e.Resource, w.highest, clock(call))
	case !late && call.Stale && !w.mayBeStale(e) && !w.overtakenInRebuild(e):
		w.report(Ordered, "marked stale but not late", "%s got %s at %s", name, e.ID, clock(call))
	case !known && behind && !w.lost[e.ID]:
		w.report(Ordered, "out of stream order", "%s got %s after %s, at %s", name, e.ID, w.checker.events[w.furthest].ID, clock(call))
	}
}

// mayBeStale reports whether a loss explains a stale mark that the calls do not:
// the event was recovered behind a later one, or a newer one was lost on its way
// to the sink.
func (w *walk) mayBeStale(e Stored) bool {
	return slices.ContainsFunc(w.lane.events, func(other Stored) bool {
		return w.lost[e.ID] && other.Offset > e.Offset || w.lost[other.ID] && other.Sequence > e.Sequence
	})
}

// overtakenInRebuild reports whether a newer event of the resource was stored when
// the consumer's state was rebuilt, and none had been delivered before it was lost.
// The consumer cannot know that, and has to take the event for stale.
func (w *walk) overtakenInRebuild(e Stored) bool {
	return slices.ContainsFunc(w.Faults, func(f Fault) bool {
		stored := func(other Stored) bool { return other.Sequence > e.Sequence && other.At.Before(f.To) }
		delivered := func(call Call) bool {
			other, _ := w.stored(call.ID)
			return other.Sequence > e.Sequence && call.At.Before(f.From)
		}
		return f.Effect == LosesState && f.Service == w.consumer.Name && e.At.Before(f.To) &&
			slices.ContainsFunc(w.lane.events, stored) && !slices.ContainsFunc(w.calls, delivered)
	})
}

func clock(call Call) string {
	return strings.TrimSpace(call.At.Format("15:04:05.000 ") + call.Process)
}

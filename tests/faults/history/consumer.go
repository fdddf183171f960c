package history

import (
	"slices"
	"strings"
	"time"
)

// reach is how long before or after a lapse a call may owe its repeat to it:
// the 5 s of a lease, and as much again for a slow machine.
const reach = 10 * time.Second

// lane is what happened to one resource in one consumer.
type lane struct {
	events []Event // selected, in stream order
	calls  []Call
}

func (c *checker) checkConsumer(consumer *Consumer) {
	lanes := map[string]*lane{}
	var inOrder []*lane
	for i, e := range c.Stream {
		if !consumer.selects(e) || c.position[e.ID] != i {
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
		if !found || !consumer.selects(e) {
			c.report(Delivered, "handed an event that is not its own", "%s got %s", consumer.Name, call.ID)
			continue
		}
		lanes[e.Resource].calls = append(lanes[e.Resource].calls, call)
	}
	stragglers := map[Lapse][]string{}
	for _, l := range inOrder {
		w := walk{checker: c, consumer: consumer, stragglers: stragglers, highest: NoSequence, furthest: -1}
		w.check(l)
	}
}

// walk follows the calls of one lane.
type walk struct {
	*checker
	consumer *Consumer
	// stragglers are the resources that each lapse has made a late call for.
	stragglers map[Lapse][]string

	previous Call
	last     map[string]Call  // by id
	applied  map[int64]string // ids by sequence
	highest  int64            // sequence handed over
	furthest int              // position handed over
}

func (w *walk) check(l *lane) {
	w.last, w.applied = map[string]Call{}, map[int64]string{}
	for _, call := range l.calls {
		e, _ := w.stored(call.ID)
		if w.straggles(call, e) {
			w.verdict.Stragglers++
			w.verdict.Repeats++
			continue
		}
		w.checkRepeat(call, e)
		w.checkOrder(call, e)
		w.previous, w.last[call.ID] = call, call
		w.highest, w.furthest = max(w.highest, e.Sequence), max(w.furthest, w.position[e.ID])
	}
	if !w.Released.IsZero() {
		w.checkComplete(l)
	}
}

// straggles reports whether a call is the one thing that no lease can prevent.
// A process that is frozen just before it sends a call sends it when it wakes,
// though a standby has since handed that event over and gone on. So the event
// is not new to the sink, and a lapse has at most one such call per worker,
// each for another resource.
func (w *walk) straggles(call Call, e Event) bool {
	earlier, known := w.last[call.ID]
	retried := earlier.Outcome == Rejected && call.Outcome != Rejected && !w.consumer.Latest
	if w.consumer.SQL || !known || retried || w.previous.ID == call.ID {
		return false
	}
	for _, lapse := range w.Lapses {
		late := w.stragglers[lapse]
		if lapse.covers(call, 0) && len(late) < w.consumer.Concurrency && !slices.Contains(late, e.Resource) {
			w.stragglers[lapse] = append(late, e.Resource)
			return true
		}
	}
	return false
}

// covers reports whether the lapsed process made a call from lead before the
// lapse until just after it.
func (l Lapse) covers(call Call, lead time.Duration) bool {
	return l.Process == call.Process && !call.At.Before(l.From.Add(-lead)) && !call.At.After(l.To.Add(reach))
}

// checkRepeat allows a call after a success only where a lapse may have kept
// the success from being recorded. It is then still the resource's last call.
func (w *walk) checkRepeat(call Call, e Event) {
	name, earlier := w.consumer.Name, w.last[call.ID]
	excuses := func(l Lapse) bool { return l.covers(earlier, reach) || l.covers(call, 0) }
	switch {
	case earlier.Outcome != Applied:
	case w.consumer.SQL:
		w.report(Delivered, "applied twice", "%s applied %s at %s and %s", name, e.ID, clock(earlier), clock(call))
	case w.previous.ID != call.ID:
		w.report(Delivered, "repeated after its resource moved on", "%s got %s at %s and %s", name, e.ID, clock(earlier), clock(call))
	case !slices.ContainsFunc(w.Lapses, excuses):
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

func (w *walk) checkOrder(call Call, e Event) {
	name, late := w.consumer.Name, e.Sequence < w.highest
	_, known := w.last[call.ID]
	switch {
	case late && w.consumer.Latest:
		w.report(Ordered, "went back", "%s got sequence %d of %s after %d, at %s", name, e.Sequence, e.Resource, w.highest, clock(call))
	case late && !call.Stale:
		w.report(Ordered, "late but not marked stale", "%s got sequence %d of %s after %d, at %s", name, e.Sequence, e.Resource, w.highest, clock(call))
	case !known && w.position[e.ID] < w.furthest:
		w.report(Ordered, "out of stream order", "%s got %s after %s, at %s", name, e.ID, w.Stream[w.furthest].ID, clock(call))
	}
}

// checkComplete works out from the stream alone which events were due, and
// tests that each was finished while others were still failing.
func (w *walk) checkComplete(l *lane) {
	finished := map[string]time.Time{}
	for _, call := range slices.Backward(l.calls) {
		if call.Outcome != Failed {
			finished[call.ID] = call.At
		}
	}
	top := int64(NoSequence)
	for _, e := range l.events {
		top = max(top, e.Sequence)
	}
	highest, seen := int64(NoSequence), map[int64]bool{}
	for _, e := range l.events {
		due, tookEffect := true, w.last[e.ID].Outcome == Applied
		if e.Sequence != NoSequence {
			due = e.Sequence > highest || !w.consumer.Latest && !seen[e.Sequence]
			// A dead letter that is retried after a newer event is rightly dropped.
			tookEffect = w.applied[e.Sequence] != "" || w.consumer.Latest && e.Sequence < top
		}
		highest, seen[e.Sequence] = max(highest, e.Sequence), true
		switch at, done := finished[e.ID]; {
		case !due:
		case !done || !tookEffect:
			w.report(Delivered, "never applied", "%s missed %s, event %d", w.consumer.Name, e.ID, w.position[e.ID]+1)
		case at.After(w.Released) && !w.consumer.Blocked && !slices.Contains(w.Failing, e.Resource):
			w.report(Isolated, "held up", "%s got %s only after the failing were released", w.consumer.Name, e.ID)
		}
	}
}

func clock(call Call) string {
	return strings.TrimSpace(call.At.Format("15:04:05.000 ") + call.Process)
}

package consumers

import (
	"cmp"
	"errors"
	"slices"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/ordering"
)

// errGone ends a task whose event is lost. A dead letter is known by this text,
// so it is part of the stored format.
var errGone = Permanent(errors.New("the event is no longer stored"))

func (l letter) diedOfLoss() bool { return l.lastError == errGone.Error() }

// replaces reports whether ev stands in for the lost event that first had its
// identity: it was recovered by a repair, or its sender has sent it again while
// the consumer still needs it.
func (e *engine) replaces(ev *event.Event, first identity) bool {
	if first.offset > ev.Offset {
		return false
	}
	if ev.RecoveredFrom != 0 && first.offset >= ev.RecoveredFrom {
		return true
	}
	lost := e.missing.Has(first.offset)
	if row := e.tables.Get(letterTable, offsetKey(first.offset, 0)); row != nil {
		return lost || readLetter(row).diedOfLoss()
	}
	if !lost {
		return false
	}
	l := e.lanes.Find(resourceKey(ev.Resource()))
	return l != nil && slices.ContainsFunc(l.Items, func(t task) bool { return t.offset == first.offset })
}

// move makes all that refers to an identity's first offset refer to ev.
func (e *engine) move(ev *event.Event, first identity, digest uint32) {
	from, to, resource := offsetKey(first.offset, 0), offsetKey(ev.Offset, 0), resourceKey(ev.Resource())
	origin := cmp.Or(first.origin, first.offset)
	e.put(identityTable, identityKey(ev), identity{ev.Offset, digest, min(origin, ev.OriginalOffset())}.append(e.scratch))
	if state := readResourceState(e.tables.Get(resourceTable, resource)); state.offset == first.offset {
		state.offset = ev.Offset
		e.put(resourceTable, resource, state.append(e.scratch))
	}
	if fate := e.dropped(first.offset); fate != "" {
		e.put(dropTable, from, nil)
		e.put(dropTable, to, append(e.scratch, fate.code()))
	}
	if ev.RecoveredFrom != 0 && first.offset != ev.RecoveredFrom { // a sender's retry, which is still stored
		e.put(dropTable, from, append(e.scratch, Duplicate.code()))
	}
	if l := e.lanes.Find(resource); l != nil {
		for i := range l.Items {
			if l.Items[i].offset == first.offset {
				e.moveTask(&l.Items[i], resource, ev.Offset)
			}
		}
	}
	row := e.tables.Get(letterTable, from)
	if row == nil {
		return
	}
	l := readLetter(row)
	if l.resource = resource; !l.diedOfLoss() {
		e.put(letterTable, from, nil)
		e.put(letterTable, to, l.append(e.scratch))
		return
	}
	e.removeLetter(first.offset)
	if l.replay == 0 || !e.waits(resource, ev.Offset, l.replay) {
		e.enqueue(resource, task{offset: ev.Offset, order: l.replay, replay: l.replay, progress: &progress{checkpoint: l.checkpoint}}, nil)
	}
}

// waits reports whether a lane has the task of an offset and an order.
func (e *engine) waits(resource journal.Key, offset uint64, order uint32) bool {
	l := e.lanes.Find(resource)
	return l != nil && slices.ContainsFunc(l.Items, func(t task) bool { return t.offset == offset && t.order == order })
}

// moveTask gives a task another offset, in the same place in line. Its handler
// may be running.
func (e *engine) moveTask(t *task, resource journal.Key, offset uint64) {
	e.shed(t)
	e.oldestGone = e.oldestGone || t.offset == e.Oldest
	if o := e.openingOf(t); o != nil {
		if o.task.offset = offset; t.progress == nil { // it has no row yet
			t.offset = offset
			return
		}
	}
	e.put(taskTable, t.key(), nil)
	t.offset = offset
	e.put(taskTable, t.key(), t.append(e.scratch, resource))
}

// identify reports whether ev is the event that the consumer has read at its
// offset. If it stands in for a lost one, it gets that one's offset as its original.
func (s *state) identify(ev *event.Event) bool {
	first := readIdentity(s.tables.Get(identityTable, identityKey(ev)))
	if first.offset == ev.Offset && first.origin != 0 {
		ev.RecoveredFrom = first.origin
	}
	return first.offset == ev.Offset
}

// mayBeOvertaken reports whether ev, the first event of a taken lane, is a
// recovered one that its sequence does not place. Only the later events of its
// resource can then tell whether it is stale; see [engine.overtaken].
func (e *engine) mayBeOvertaken(l *lane, ev *event.Event) bool {
	if ev.RecoveredFrom == 0 || ev.ResourceID == "" {
		return false
	}
	if t := l.Head(); e.Mode == Latest && t.order == 0 && t.past().failures > 0 {
		return false // it was not at its first attempt, and has held its lane since
	}
	handed := readResourceState(e.tables.Get(resourceTable, l.Key)).handed.Last
	if !ev.Sequence.Valid() || ev.Sequence.Kind != handed.Kind {
		return true
	}
	return ev.Sequence == handed
}

// overtaken reports whether one of the given events of ev's resource came after
// ev at first, and has had its turn before it.
func (e *engine) overtaken(l *lane, ev *event.Event, others []event.Event) bool {
	behind := map[uint64]bool{}
	for _, t := range l.Items[1:] {
		// A replay does not make up for a first delivery that is out of turn.
		if t.replay == 0 || l.Head().replay != 0 {
			behind[t.offset] = true
		}
	}
	for i := range others {
		other := &others[i]
		first := readIdentity(e.tables.Get(identityTable, identityKey(other)))
		switch {
		case first.offset == 0, !e.selects(other), behind[first.offset], first.offset == ev.Offset:
		case min(cmp.Or(first.origin, first.offset), other.OriginalOffset()) <= ev.RecoveredFrom:
		case ordering.Below(other.Sequence, ev.Sequence):
		case readLetter(e.tables.Get(letterTable, offsetKey(first.offset, 0))).diedOfLoss(): // it will be queued again
		default:
			return true
		}
	}
	return false
}

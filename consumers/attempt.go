package consumers

import (
	"encoding/binary"
	"errors"
	"strings"
	"time"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/ordering"
)

// maxError is the most bytes of an error's text that are stored.
const maxError = 1 << 10

var errDeselected = Permanent(errors.New("the consumer's sources and types no longer select this event"))

// begin judges ev, the first event of a taken lane. It returns what to hand
// over, after which [engine.succeed], [engine.fail] or [engine.rest] must
// follow, or nil if it has dealt with the event and given up the lane.
// overtaken says that ev was recovered behind a later event of its resource.
func (e *engine) begin(l *lane, ev *event.Event, overtaken bool, now time.Time) *Delivery {
	t := l.Head()
	if !e.selects(ev) {
		e.deselect(l, ev, now)
		return nil
	}
	resource := readResourceState(e.tables.Get(resourceTable, l.Key))
	highest := resource.handed.Of(ev.Sequence.Kind)
	verdict := ordering.Judge(e.Mode, ev.Sequence, highest, e.isApplied(l.Key, resource, ev.Sequence))
	if overtaken && e.Mode == Latest && verdict == ordering.Fresh {
		verdict = ordering.Stale
	}
	if t.replay == 0 && !verdict.Deliver() {
		fate := Repeat
		if verdict == ordering.Stale {
			fate = Stale
		}
		e.drop(t.offset, fate)
		e.skip(l)
		return nil
	}
	// A replay goes back and then forward again. One of its dead letters, retried
	// later, would only go back, as would a recovered event, which is stored out of
	// turn. The event keeps its first fate.
	recoveredLate := ev.RecoveredFrom != 0 && e.Mode == Latest && (overtaken || verdict == ordering.Stale)
	if recoveredLate || t.order != t.replay && verdict == ordering.Stale {
		e.skip(l)
		return nil
	}

	d := &Delivery{
		Event: *ev, Consumer: e.config.Name, Mode: e.Mode,
		Attempt: t.past().failures + 1,
		Stale:   overtaken || ordering.Below(ev.Sequence, highest),
	}
	if checkpoint := t.past().checkpoint; checkpoint != "" {
		d.checkpoint = []byte(checkpoint)
	}
	if t.replay != 0 {
		order := e.orders[t.replay-1]
		d.Replay, d.Reapply, d.ReplayID = true, order.Replay.Reapply, order.ID
	}
	e.markHanded(l.Key, resource, ev)
	return d
}

// markHanded raises the highest sequence that was delivered for a resource.
func (e *engine) markHanded(key journal.Key, resource resourceState, ev *event.Event) {
	if handed := resource.handed.With(ev.Sequence); handed != resource.handed {
		if !resource.handed.Last.Valid() {
			e.put(nameTable, key, appendResource(e.scratch, ev.Resource()))
		}
		resource.handed = handed
		e.put(resourceTable, key, resource.append(e.scratch))
	}
}

// deselect ends a task that was made under another selection. Work that has
// begun ends as a dead letter, where it is seen. Any other is forgotten, so
// that a later selection can take it up.
func (e *engine) deselect(l *lane, ev *event.Event, now time.Time) {
	switch t := l.Head(); {
	case t.progress != nil || t.order != t.replay:
		e.fail(l, errDeselected, now)
	case t.replay == 0:
		e.put(identityTable, identityKey(ev), nil)
		fallthrough
	default:
		e.skip(l)
	}
}

// skip ends a task that no handler saw, so the next need not wait for a sync.
func (e *engine) skip(l *lane) {
	e.dequeue(l)
	e.lanes.Return(l, time.Time{})
}

func (e *engine) drop(offset uint64, fate Fate) {
	e.put(dropTable, offsetKey(offset, 0), append(e.scratch, fate.code()))
	switch fate {
	case Stale:
		e.Stale++
	case Repeat, Duplicate, Conflict:
		e.Repeats++
	}
}

func (e *engine) isApplied(key journal.Key, resource resourceState, sequence event.Sequence) bool {
	if sequence.Kind != event.Counter {
		return false
	}
	if sequence == resource.applied {
		return true
	}
	if !resource.applied.Valid() || ordering.Below(resource.handed.Of(event.Counter), sequence) {
		return false
	}
	row, bit := counterKey(key, sequence.Value)
	return e.counters(row)&bit != 0
}

func (e *engine) counters(row journal.Key) uint64 {
	bits := fields(e.tables.Get(counterTable, row))
	return bits.number()
}

// markApplied records the sequence of an event that took effect. The highest is
// in the resource's row, and the others are bits.
func (e *engine) markApplied(key journal.Key, sequence event.Sequence, offset uint64) {
	if !sequence.Valid() {
		return
	}
	resource, lower := readResourceState(e.tables.Get(resourceTable, key)), sequence
	if !ordering.Below(sequence, resource.applied) {
		lower, resource.applied, resource.offset = resource.applied, sequence, offset
		e.put(resourceTable, key, resource.append(e.scratch))
	}
	if lower.Kind == event.Counter {
		row, bit := counterKey(key, lower.Value)
		e.put(counterTable, row, binary.AppendUvarint(e.scratch, e.counters(row)|bit))
	}
}

// succeed records that the handler applied the first event of a lane.
func (e *engine) succeed(l *lane, sequence event.Sequence) {
	t := l.Head()
	e.markApplied(l.Key, sequence, t.offset)
	if t.order != 0 {
		e.remove(dropTable, offsetKey(t.offset, 0))
		e.removeLetter(t.offset)
	}
	e.Handled++
	e.dequeue(l)
	e.await(l)
}

// fail records a handler's error, and reports whether it made a dead letter.
func (e *engine) fail(l *lane, err error, now time.Time) (dead bool) {
	t := l.Head()
	p := t.past()
	if snooze, ok := errors.AsType[*SnoozeError](err); ok {
		p.asked = now.Add(snooze.Delay)
		p.due = p.asked
		e.remember(l, p)
		e.rest(l)
		return false
	}

	text := err.Error()
	p.lastError = strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxError)], "?"))
	p.failures++
	e.Failed++
	if _, permanent := errors.AsType[*PermanentError](err); permanent || p.failures >= e.config.Retry.Attempts {
		e.bury(l, p, now)
		return true
	}
	p.asked = time.Time{}
	if after, ok := errors.AsType[*RetryAfterError](err); ok {
		p.asked = now.Add(after.Delay)
	}
	if p.due = p.dueUnder(e.config.Retry, now); p.failures == 1 {
		e.Retrying++
	}
	e.remember(l, p)
	e.rest(l)
	return false
}

// dueUnder returns when to try again an event that has failed just now.
func (p progress) dueUnder(retry Retry, now time.Time) time.Time {
	due := now
	if p.failures < retry.Attempts {
		due = now.Add(retry.wait(p.failures))
	}
	if p.asked.After(due) {
		return p.asked
	}
	return due
}

// bury turns the first task of a lane into a dead letter.
func (e *engine) bury(l *lane, p progress, now time.Time) {
	t := l.Head()
	replay := t.replay
	if row := e.tables.Get(letterTable, offsetKey(t.offset, 0)); row != nil && readLetter(row).replay == 0 {
		replay = 0 // the event has still never been applied
	}
	e.removeLetter(t.offset)
	e.Died++
	e.Dead++
	p.due, p.asked = time.Time{}, time.Time{}
	e.put(letterTable, offsetKey(t.offset, 0), letter{l.Key, e.Died, replay, now, p}.append(e.scratch))
	e.dequeue(l)
	e.await(l)
}

func (e *engine) removeLetter(offset uint64) {
	if e.remove(letterTable, offsetKey(offset, 0)) {
		e.Dead--
	}
}

// checkpoint records a running handler's progress.
func (e *engine) checkpoint(l *lane, data []byte) {
	p := l.Head().past()
	p.checkpoint = string(data)
	e.remember(l, p)
}

func (e *engine) remember(l *lane, p progress) {
	t := l.Head()
	t.progress = &p
	e.put(taskTable, t.key(), t.append(e.scratch, l.Key))
}

// rest gives up a lane whose first task is not finished, at no cost in attempts.
func (e *engine) rest(l *lane) {
	for i := range l.Items[:min(len(l.Items), maxHeldPerLane)] {
		e.shed(&l.Items[i])
	}
	e.next.lanes = append(e.next.lanes, l)
}

// await keeps a lane taken until the outcome of its last task is synced.
func (e *engine) await(l *lane) {
	e.next.lanes = append(e.next.lanes, l)
	e.next.urgent = e.next.urgent || len(l.Items) > 0
}

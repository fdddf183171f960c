package consumers

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/ordering"
)

const (
	// window is the most events that are read beyond the last synced commit, and
	// so again after a crash. An event counts once more for each windowUnit of its body.
	window     = 4096
	windowUnit = 16 << 10
	// These bound the events that wait in memory. The others wait on disk.
	maxHeldBytes   = 32 << 20
	maxHeldEvents  = 4096
	maxHeldPerLane = 256
)

type lane = ordering.Lane[journal.Key, task]

// engine makes every decision of a consumer, and does no I/O. Two rules make
// it safe to crash at any moment:
//
//  1. A commit holds every change since the one before, so what is stored is
//     always a state that the engine was once in.
//  2. After a handler has run, its lane stays taken until the outcome is synced.
//
// So after a crash only the first event of a lane can have reached a handler
// without a record, and reading on from the stored position puts that same
// event first again. It is not safe for concurrent use.
type engine struct {
	state
	config Config
	lanes  ordering.Lanes[journal.Key, task]
	// missing are the offsets whose events the store is known to have lost.
	missing offsets.Set

	// next gathers the changes for the next commit.
	next batch
	// unsynced is how much of the window is used.
	unsynced              int
	heldEvents, heldBytes int
	// oldestGone means that Oldest may be lower than it need be.
	oldestGone bool
	oldestAt   time.Time
	scratch    []byte
}

// batch is the changes of one commit.
type batch struct {
	summary json.RawMessage
	rows    journal.Rows
	// opened are the new tasks. Most end before the commit, and never get a row.
	opened []opening
	// conflicts go to the quarantine before the rows are stored.
	conflicts []event.Quarantined
	// lanes are given back once the rows are stored.
	lanes []*lane
	read  int
	// urgent means that some work cannot go on until then.
	urgent bool
}

type opening struct {
	lane *lane
	task task
}

// newEngine puts the stored tasks back in their lanes. Call [engine.recover] next.
func newEngine(stored state, config Config, now time.Time) *engine {
	e := &engine{state: stored, config: config}
	type entry struct {
		task
		resource journal.Key
	}
	entries := make([]entry, 0, e.Tasks)
	for key, value := range e.tables.All(taskTable) {
		t, resource := readTask(key, value)
		entries = append(entries, entry{t, resource})
	}
	e.tables.Clear(taskTable)
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.ticket, b.ticket) })
	reselected := !e.sameEvents(config.selection())
	for _, entry := range entries {
		if past := entry.progress; past != nil && past.failures > 0 {
			if reselected {
				past.due = time.Time{} // it may hold up its resource for an event that is no longer wanted
			} else if due := past.dueUnder(config.Retry, now); due.Before(past.due) {
				past.due = due // the schedule has been shortened
			}
		}
		e.lanes.Push(entry.resource, entry.task, entry.past().due)
	}
	return e
}

// put changes a row, and deletes it if value is empty.
func (e *engine) put(table journal.Table, key journal.Key, value []byte) {
	e.next.rows = e.next.rows.Append(table, key, value)
	if table != taskTable && table != nameTable { // tasks are in the lanes, and names are not needed
		e.tables.Put(table, key, value)
	}
	if cap(value) > cap(e.scratch) {
		e.scratch = value[:0]
	}
}

// remove deletes a row and reports whether there was one.
func (e *engine) remove(table journal.Table, key journal.Key) bool {
	found := e.tables.Get(table, key) != nil
	if found {
		e.put(table, key, nil)
	}
	return found
}

// hungry reports whether to read another event. It reads past the bounds on
// memory, leaving the events on disk, only to find work for an idle worker.
func (e *engine) hungry() bool {
	return !e.Paused && e.unsynced < window && (e.hasRoom() || e.lanes.Awake() < e.config.Concurrency)
}

func (e *engine) hasRoom() bool { return e.heldEvents < maxHeldEvents && e.heldBytes < maxHeldBytes }

func (e *engine) countRead(ev *event.Event) {
	weight := 1 + len(ev.Body)/windowUnit
	e.unsynced += weight
	e.next.read += weight
	e.next.urgent = e.next.urgent || e.next.read >= window/2
}

// admit takes the next event of the stream. One that could not be decoded has
// nothing but its offset, and will end as a dead letter.
func (e *engine) admit(ev *event.Event) {
	if ev.Offset <= e.Position {
		return
	}
	digest := crc32.ChecksumIEEE(ev.Body)
	e.Position, e.Fingerprint = ev.Offset, fingerprint(ev, digest)
	e.countRead(ev)
	if ev.Source != "" && !e.selects(ev) {
		return
	}
	key := identityKey(ev)
	if ev.Source == "" {
		key = offsetKey(ev.Offset, 0)
	}
	switch first := readIdentity(e.tables.Get(identityTable, key)); {
	case first.offset == 0:
		if ev.Offset <= e.FormerPosition {
			e.remove(dropTable, offsetKey(ev.Offset, 0)) // that of a lost event with this offset
		}
		e.put(identityTable, key, identity{ev.Offset, digest, ev.RecoveredFrom}.append(e.scratch))
		if ev.Source == "" {
			e.enqueue(key, task{offset: ev.Offset}, nil)
		} else {
			e.enqueue(resourceKey(ev.Resource()), task{offset: ev.Offset}, ev)
		}
	case first.offset == ev.Offset || e.dropped(ev.Offset) != "":
		// The stream is being read again.
	case e.replaces(ev, first):
		e.move(ev, first, digest)
	case first.digest == digest:
		e.drop(ev.Offset, Duplicate)
	default:
		e.drop(ev.Offset, Conflict)
		e.next.conflicts = append(e.next.conflicts, event.Quarantined{
			Source: ev.Source, Reason: event.Conflict, ID: ev.ID, Type: ev.Type,
			Original: first.offset, ReceivedAt: ev.ReceivedAt, Body: ev.Body,
			Detail: fmt.Sprintf("the id of offset %d came back after the dedup window with another body, at offset %d", first.offset, ev.Offset),
		})
	}
}

// enqueue puts a task at the back of its lane. ev may be nil.
func (e *engine) enqueue(resource journal.Key, t task, ev *event.Event) {
	e.Tickets++
	e.Tasks++
	t.ticket = e.Tickets
	if e.Oldest == 0 || t.offset < e.Oldest {
		e.Oldest = t.offset
	}
	awake := e.lanes.Awake()
	l := e.lanes.Push(resource, t, time.Time{})
	e.next.opened = append(e.next.opened, opening{l, t})
	if len(l.Items) == 1 && e.lanes.Awake() == awake {
		e.next.urgent = true // the lane was there and empty, so it waits for a sync
	}
	if ev != nil && e.hasRoom() && len(l.Items) <= maxHeldPerLane && l.Head().past().due.IsZero() {
		l.Items[len(l.Items)-1].event = ev
		e.heldEvents++
		e.heldBytes += len(ev.Body)
	}
}

// shed leaves a task's event on disk.
func (e *engine) shed(t *task) {
	if t.event != nil {
		e.heldEvents--
		e.heldBytes -= len(t.event.Body)
		t.event = nil
	}
}

// openingOf returns the entry of a task that is new since the last commit, or nil.
func (e *engine) openingOf(t *task) *opening {
	if newer := e.Tickets - t.ticket; newer < uint64(len(e.next.opened)) {
		return &e.next.opened[uint64(len(e.next.opened))-1-newer]
	}
	return nil
}

// dequeue ends the first task of a lane.
func (e *engine) dequeue(l *lane) {
	t := l.Head()
	if e.openingOf(t) == nil || t.progress != nil {
		e.put(taskTable, t.key(), nil)
	}
	e.shed(t)
	e.Tasks--
	if t.past().failures > 0 {
		e.Retrying--
	}
	e.oldestGone = e.oldestGone || t.offset == e.Oldest
	l.Pop()
}

// seal closes the batch of changes so far. Store it, then call [engine.synced].
func (e *engine) seal(now time.Time) batch {
	// Looking through a long backlog at every commit would cost more than it.
	if e.oldestGone && (e.Tasks <= maxHeldPerLane || now.Sub(e.oldestAt) > time.Duration(e.Tasks)*time.Microsecond) {
		e.Oldest, e.oldestGone, e.oldestAt = 0, false, now
		for t := range e.lanes.All() {
			if e.Oldest == 0 || t.offset < e.Oldest {
				e.Oldest = t.offset
			}
		}
	}
	var opened journal.Rows
	for _, o := range e.next.opened {
		if len(o.lane.Items) > 0 && o.lane.Head().ticket <= o.task.ticket {
			opened = opened.Append(taskTable, o.task.key(), o.task.append(e.scratch, o.lane.Key))
		}
	}
	sealed := e.next
	sealed.rows = append(opened, sealed.rows...) // a later row of the same task must win
	sealed.summary, _ = json.Marshal(e.summary)  // cannot fail
	clear(e.next.opened)
	e.next = batch{rows: reuse(e.next.rows), opened: reuse(e.next.opened)}
	return sealed
}

// reuse empties a buffer, or lets it go if a burst has made it large.
func reuse[S ~[]E, E any](buffer S) S {
	if cap(buffer) > 64<<10 {
		return nil
	}
	return buffer[:0]
}

// synced lets the lanes of a stored batch go on.
func (e *engine) synced(b batch) {
	e.unsynced -= b.read
	for _, l := range b.lanes {
		var due time.Time
		if len(l.Items) > 0 {
			due = l.Head().past().due
		}
		e.lanes.Return(l, due)
	}
}

package consumers

import (
	"cmp"
	"hash/crc32"
	"slices"
	"time"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/ordering"
)

// entryMargin puts a rebuilt log beyond any entry that a fenced instance may
// still record in the ledger.
const entryMargin = 1 << 20

// The errors of the dead letters that a rebuild makes.
const (
	lostLetterError = "this dead letter was lost with the consumer's state, and has been restored without its error"
	outOfOrderError = "the consumer's state was damaged, and this event may not have been delivered; " +
		"a later event of its resource was, so retry it only if it is still wanted"
)

// rebuilder makes a whole state of a damaged one. It does no I/O.
type rebuilder struct {
	*engine
	evidence evidence
	left     *journal.Salvaged
	saved    *journal.Salvaged // nil without a backup
	// pruned are no longer in the stream, and kept are those of them that have a copy.
	pruned, kept offsets.Set
	now          time.Time
	// blockedAt is when the consumer was found damaged, and so delivered no more, or zero.
	blockedAt time.Time

	// firstTasks are the rows of tasks that are no replay's, by offset.
	firstTasks map[uint64]placed
	replays    []placed
	queue      []placed
	resources  map[journal.Key]resourceHistory
	// seen are the stored events so far, and superseded the lost ones that they stand in for.
	seen       offsets.Set
	superseded []uint64

	entry  uint64
	report Rebuilt
}

// placed is a task in its lane.
type placed struct {
	task
	resource journal.Key
	// original is the offset that orders it.
	original uint64
	certain  bool
}

// resourceHistory is what the finished events of a resource show.
type resourceHistory struct {
	highest ordering.Highest
	// last is the highest original offset.
	last uint64
}

func newRebuilder(left *journal.Salvaged, recorded ledger.Progress, saved *journal.Salvaged, now time.Time) *rebuilder {
	b := &rebuilder{left: left, saved: saved, now: now, firstTasks: map[uint64]placed{}, resources: map[journal.Key]resourceHistory{}}
	b.entry = max(left.Entry, recorded.Entry) + entryMargin
	last, err := decode[summary](left.Summary)
	lost := err != nil || left.Entry == 0
	if lost && recorded.Entry == 0 && saved != nil {
		recorded = newProgressTracker(&saved.Tables).progress(saved.Entry, saved.Summary)
	}
	v := &b.evidence
	v.then, _ = decode[summary](recorded.Summary) // without it, the journal's alone counts
	if lost || left.Entry < recorded.Entry {
		last, left.Intact = v.then, [len(left.Intact)]bool{}
	}
	v.last, v.recorded, v.moved = last, recorded, map[uint64]uint64{}
	if !v.then.sameEvents(last.selection) || v.then.FormerPosition != last.FormerPosition {
		v.recorded, v.then = ledger.Progress{}, summary{}
	}
	v.current = v.recorded.Entry != 0 && v.then.Position == last.Position && v.then.Tickets == last.Tickets && v.then.Tasks == last.Tasks
	v.intact = func(table journal.Table, offset uint64) bool { return left.Intact[table.Shard(offsetKey(offset, 0))] }
	b.engine = &engine{state: state{summary: last, tables: &left.Tables}}

	deaths := last.Died - min(last.Died, v.then.Died)
	for _, row := range b.tables.All(letterTable) {
		if serial := readLetter(row).serial; serial > v.then.Died && serial <= last.Died {
			deaths--
		}
	}
	v.deathsLost = deaths != 0 && last.Dead > 0 && v.recorded.Entry != 0
	return b
}

func (b *rebuilder) run(source eventSource) error {
	b.restoreOrders()
	b.restoreFromBackup()
	b.takeRows()
	if b.furthest() > 0 {
		for ev, err := range source.after(0, b.Sources) {
			if err != nil {
				return err
			}
			if ev.Offset > b.furthest() {
				break
			}
			b.visit(ev)
		}
	}
	// The rest are pruned, lost, or no longer selected.
	for offset := range b.referenced().Without(b.seen).Without(offsets.Of(b.superseded...)).All() {
		ev, err := stillStored(source, offset)
		if err != nil {
			return err
		}
		if ev != nil && b.selects(ev) {
			b.visit(ev)
		} else {
			b.settle(offset, ev)
		}
	}
	if err := b.presumeDelivered(source); err != nil {
		return err
	}
	b.storeQueue()
	b.recount()
	b.noteUnknowns()
	return nil
}

// takeRows takes the tasks out of their table, and deletes what is newer than the
// last summary: those events are read again.
func (b *rebuilder) takeRows() {
	var newer journal.Rows
	for _, table := range []journal.Table{identityTable, taskTable, letterTable, dropTable} {
		for key, value := range b.tables.All(table) {
			if rowOffset(table, key, value) > b.furthest() {
				newer = newer.Append(table, key, nil)
			}
		}
	}
	_ = b.tables.Apply(newer) // they are whole
	for key, value := range b.tables.All(taskTable) {
		t, resource := readTask(key, value)
		p := placed{task: t, resource: resource, original: t.offset}
		if t.replay != 0 {
			b.replays = append(b.replays, p)
		} else if t.order >= b.firstTasks[t.offset].order {
			b.firstTasks[t.offset] = p
		}
	}
	b.tables.Clear(taskTable)
}

// referenced returns the offsets that may have had a task or a dead letter,
// whether or not their events are stored.
func (b *rebuilder) referenced() offsets.Set {
	v, known := &b.evidence, b.offsets(letterTable)
	for offset := range b.firstTasks {
		known = append(known, offset)
	}
	for _, row := range b.tables.All(identityTable) {
		if offset := readIdentity(row).offset; !b.seen.Has(offset) && !b.pruned.Has(offset) && v.standing(offset, nil, nil) != finished {
			known = append(known, offset)
		}
	}
	all := offsets.Of(known...).Union(b.kept.Intersect(v.recorded.Dead.Union(v.recorded.Unfinished)))
	if v.exactlyUnfinished() {
		all = all.Union(v.recorded.Unfinished)
	}
	if v.exactlyDead() {
		all = all.Union(v.recorded.Dead)
	}
	return all.Intersect(offsets.Between(1, b.furthest()))
}

// visit restores the rows of a stored event.
func (b *rebuilder) visit(ev *event.Event) {
	key, at := identityKey(ev), offsetKey(ev.Offset, 0)
	if ev.Source == "" {
		key = at
	} else if !b.selects(ev) {
		return
	}
	first := readIdentity(b.tables.Get(identityTable, key))
	_, hasTask := b.firstTasks[ev.Offset]
	named := hasTask || b.tables.Get(letterTable, at) != nil || b.evidence.names(ev.Offset)
	if ev.Offset > b.Position && first.offset != ev.Offset && !named {
		return // it has yet to be read under this selection
	}
	if ev.Offset > b.seen.Last() {
		b.seen.Append(ev.Offset)
	}
	// An event owns its identity unless an earlier one does that it has not replaced.
	needed := named || !b.evidence.provesFinished(ev.Offset) && !b.evidence.provesFinished(first.offset) && !b.pruned.Has(first.offset)
	replaced := !b.seen.Has(first.offset) && needed || ev.RecoveredFrom != 0 && ev.RecoveredFrom <= first.offset
	switch fate := b.dropped(ev.Offset); {
	case first.offset == ev.Offset:
	case fate == Duplicate || fate == Conflict:
		return
	case first.offset == 0 || replaced && first.offset < ev.Offset:
		origin := cmp.Or(ev.RecoveredFrom, first.origin, first.offset)
		b.tables.Put(identityTable, key, identity{ev.Offset, crc32.ChecksumIEEE(ev.Body), origin}.append(nil))
	default:
		b.tables.Put(letterTable, at, nil)
		b.tables.Put(dropTable, at, []byte{Duplicate.code()})
		return
	}
	if ev.Source == "" {
		b.settle(ev.Offset, nil)
		return
	}
	b.identify(ev)
	lost := slices.DeleteFunc([]uint64{ev.RecoveredFrom, first.offset}, func(offset uint64) bool {
		return offset == 0 || offset == ev.Offset || b.seen.Has(offset)
	})
	for _, offset := range lost {
		b.inherit(ev.Offset, offset)
	}
	// A lost event keeps its task or dead letter, unless this one is sure to have taken them over.
	if standing := b.settle(ev.Offset, ev); standing != finished || first.offset == ev.Offset {
		for _, offset := range lost {
			b.tables.Put(letterTable, offsetKey(offset, 0), nil)
			b.superseded = append(b.superseded, offset)
		}
	}
}

// inherit gives an event what is known of the lost one that it stands in for.
func (b *rebuilder) inherit(offset, lost uint64) {
	if v := &b.evidence; offset > v.recorded.Position && v.names(lost) {
		v.moved[offset] = lost
	}
	for _, table := range []journal.Table{letterTable, dropTable} {
		if b.tables.Get(table, offsetKey(offset, 0)) == nil && !b.evidence.intact(table, offset) {
			b.tables.Put(table, offsetKey(offset, 0), slices.Clone(b.tables.Get(table, offsetKey(lost, 0))))
		}
	}
}

// settle gives an offset the task or the dead letter that it should have. ev is
// nil if the event is gone or unreadable.
func (b *rebuilder) settle(offset uint64, ev *event.Event) standing {
	at := offsetKey(offset, 0)
	var t *task
	var l *letter
	p, hasTask := b.firstTasks[offset]
	if hasTask {
		t = &p.task
	} else {
		p = placed{task: task{offset: offset}, resource: at, original: offset}
	}
	if row := b.tables.Get(letterTable, at); row != nil {
		l = new(readLetter(row))
	}
	if ev != nil {
		p.resource, p.original = resourceKey(ev.Resource()), ev.OriginalOffset()
	}

	standing := b.evidence.standing(offset, t, l)
	if standing != dead && (l == nil || l.replay == 0 || !b.evidence.intact(letterTable, offset)) {
		b.tables.Put(letterTable, at, nil)
	}
	switch {
	case standing == finished, standing == dead && l != nil:
	case ev == nil && !hasTask: // its lane is not known, and a dead letter needs none
		b.addLetter(p, errGone.Error())
	case standing == dead:
		b.addLetter(p, lostLetterError)
	default:
		p.certain = standing == waiting
		b.queue = append(b.queue, p)
	}
	if ev != nil && b.selects(ev) && (standing == finished || standing == dead) {
		b.restoreResource(p, ev, standing)
	}
	return standing
}

// restoreResource repeats what an event that has had its turn did to its resource.
func (b *rebuilder) restoreResource(p placed, ev *event.Event, standing standing) {
	history, fate := b.resources[p.resource], b.dropped(ev.Offset)
	late := ordering.Below(ev.Sequence, history.highest.Of(ev.Sequence.Kind))
	if standing == finished && fate == "" && late && b.Mode == Latest && !b.evidence.intact(dropTable, ev.Offset) {
		fate = Stale
		b.tables.Put(dropTable, offsetKey(ev.Offset, 0), []byte{fate.code()})
	}
	if ev.Sequence.Valid() {
		b.tables.Put(nameTable, p.resource, appendResource(nil, ev.Resource()))
		b.markHanded(p.resource, readResourceState(b.tables.Get(resourceTable, p.resource)), ev)
	}
	if standing == finished && fate == "" {
		b.markApplied(p.resource, ev.Sequence, ev.Offset)
		history.last = max(history.last, p.original)
	}
	b.next.rows = b.next.rows[:0] // the tables are stored whole
	if history.highest = history.highest.With(ev.Sequence); ev.ResourceID != "" {
		b.resources[p.resource] = history
	}
}

func (b *rebuilder) addLetter(p placed, reason string) {
	at, past := offsetKey(p.offset, 0), p.past()
	past.lastError, past.due, past.asked = reason, time.Time{}, time.Time{}
	if b.saved != nil && reason == lostLetterError {
		if row := b.saved.Tables.Get(letterTable, at); row != nil {
			past = readLetter(row).progress
		}
	}
	b.Died++
	b.report.Dead++
	b.tables.Put(letterTable, at, letter{resource: p.resource, serial: b.Died, diedAt: b.now, progress: past}.append(nil))
}

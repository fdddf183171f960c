package consumers

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/ordering"
)

// restoreOrders numbers the orders without a gap. A lost one does nothing.
func (b *rebuilder) restoreOrders() {
	byNumber, last := map[uint32]order{}, b.Obeyed
	for _, data := range b.left.Orders {
		if o, err := decode[order](data); err == nil {
			byNumber[o.Number], last = o, max(last, o.Number)
		}
	}
	// A retried dead letter of a replay looks its order up.
	for _, row := range b.tables.All(letterTable) {
		last = max(last, readLetter(row).replay)
	}
	for number := uint32(1); number <= last; number++ {
		o, found := byNumber[number]
		if !found {
			o = order{Number: number, Verb: verbLost, ID: fmt.Sprint("lost-", b.entry, "-", number)}
		}
		b.orders = append(b.orders, o)
		if !found && (number > b.Obeyed || b.Replay != 0 && number >= b.Replay) {
			b.unknown("order %d of an operator is lost, and may not have taken effect; give it again", number)
		}
	}
	if b.Replay != 0 && b.orders[b.Replay-1].Verb != verbReplay {
		b.endReplay()
	}
	if b.left.LostLast {
		b.unknown("its newest record is lost; if an operator had just given it an order, give that again")
	}
}

// restoreFromBackup adds the rows that the stored events cannot give back.
func (b *rebuilder) restoreFromBackup() {
	if b.saved == nil {
		return
	}
	// A consumer that was removed and started again has not done what its backup says.
	if then, err := decode[summary](b.saved.Summary); err != nil || then.furthest() > b.furthest() || then.Handled > b.Handled {
		b.unknown("the backup is ahead of the consumer, and was not used")
		return
	}
	for _, table := range []journal.Table{identityTable, dropTable, nameTable, resourceTable, counterTable} {
		for key, value := range b.saved.Tables.All(table) {
			if !b.left.Intact[table.Shard(key)] {
				b.tables.Put(table, key, b.merged(table, key, value))
			}
		}
	}
}

// merged returns what a row should be, given its value in the backup.
func (b *rebuilder) merged(table journal.Table, key journal.Key, saved fields) []byte {
	held := b.tables.Get(table, key)
	switch {
	case table == counterTable:
		return binary.AppendUvarint(nil, b.counters(key)|saved.number())
	case table == resourceTable && held != nil:
		row, other := readResourceState(held), readResourceState(saved)
		if ordering.Below(row.handed.Of(other.handed.Last.Kind), other.handed.Last) {
			row, other = other, row
		}
		row.handed = other.handed.With(row.handed.Other).With(row.handed.Last)
		return row.append(nil)
	case held != nil:
		return append([]byte(nil), held...)
	case table == identityTable && !b.pruned.Has(readIdentity(saved).offset): // the event gives it back, or was never finished
		return nil
	default:
		return saved
	}
}

// lostLastCommits reports whether an instance may have worked on beyond all that is known.
func (b *rebuilder) lostLastCommits() bool {
	v := &b.evidence
	stopped := v.last.Holder == nil || v.current && v.recorded.Stopped
	return !stopped && !slices.Contains(b.left.Intact[:], true)
}

// presumeDelivered raises the highest sequence of each resource to that of any event
// which may have been delivered without a record. Otherwise an older one would be
// delivered again after it, as if it were new.
func (b *rebuilder) presumeDelivered(source eventSource) error {
	workedOn := b.lostLastCommits() && !b.Paused
	var uncertain []uint64
	for _, p := range b.queue {
		if workedOn || !p.certain {
			uncertain = append(uncertain, p.offset)
		}
	}
	candidates := offsets.Of(uncertain...)
	if workedOn {
		candidates = candidates.Union(offsets.Between(b.Position+1, math.MaxUint64))
	}
	if len(candidates) == 0 || len(b.Sources) == 0 {
		return nil
	}
	for ev, err := range source.after(candidates.First()-1, b.Sources) {
		if err != nil || ev.Offset > candidates.Last() {
			return err
		}
		if candidates.Has(ev.Offset) && b.selects(ev) && ev.Sequence.Valid() && (b.blockedAt.IsZero() || ev.ReceivedAt.Before(b.blockedAt)) {
			key := resourceKey(ev.Resource())
			b.markHanded(key, readResourceState(b.tables.Get(resourceTable, key)), ev)
			b.tables.Put(nameTable, key, appendResource(nil, ev.Resource()))
			b.next.rows = b.next.rows[:0] // the tables are stored whole
		}
	}
	return nil
}

// storeQueue puts the tasks back. Unless all of their rows are intact they go in
// the order of their offsets, and without those of replays: one that had ended
// would take its resource back to an old state.
func (b *rebuilder) storeQueue() {
	intact := b.isIntact(taskTable)
	if intact {
		for _, p := range b.replays {
			b.tables.Put(taskTable, p.key(), p.append(nil, p.resource))
		}
	}
	slices.SortFunc(b.queue, func(p, q placed) int { return cmp.Compare(p.original, q.original) })
	for _, p := range b.queue {
		// A recovered event is compared with the later ones when its turn comes.
		if !p.certain && p.original == p.offset && b.resources[p.resource].last > p.offset {
			b.addLetter(p, outOfOrderError)
			continue
		}
		if !intact || p.ticket == 0 {
			b.Tickets++
			p.ticket = b.Tickets
		}
		b.tables.Put(taskTable, p.key(), p.append(nil, p.resource))
		if b.report.Queued++; !p.certain {
			b.report.Uncertain++
		}
	}
}

func (b *rebuilder) noteUnknowns() {
	switch {
	case len(b.Sources) == 0:
		b.unknown("nothing says how far the consumer had got, so it starts again at the first stored event")
	case b.lostLastCommits():
		b.unknown("it may have delivered events after offset %d in its last moments; those are delivered again, "+
			"and all but the newest of a resource count as stale", b.Position)
	}
	certain := b.report.Queued - b.report.Uncertain
	tasksLost := !b.isIntact(taskTable) && b.evidence.last.Tasks > certain
	if (tasksLost || b.evidence.deathsLost) && slices.ContainsFunc(b.orders, func(o order) bool { return o.Verb == verbReplay }) {
		b.unknown("a replay may have lost events that it had queued, or dead letters; start it again if it had not ended")
	}
	if lost := b.evidence.last.Dead - min(b.evidence.last.Dead, b.Dead); lost > 0 && !b.evidence.deathsLost {
		b.unknown("%d dead letters are lost, and nothing says which events they were; a replay delivers them with the others", lost)
	}
	if len(b.pruned) > 0 && (!b.isIntact(resourceTable) || !b.isIntact(counterTable)) {
		b.unknown("it may have forgotten the newest sequence of a resource whose events were pruned, and would then take an older event for new; " +
			"only a backup has those sequences")
	}
	if !b.isIntact(identityTable) {
		if len(b.pruned) > 0 {
			b.unknown("it may have forgotten events that were pruned, and would deliver one again if its sender did")
		}
		if b.FormerPosition > 0 {
			b.unknown("it may have forgotten events that it no longer selects, and would deliver them again if it did")
		}
	}
}

func (b *rebuilder) isIntact(table journal.Table) bool {
	return !slices.ContainsFunc(table.Shards(), func(shard journal.Shard) bool { return !b.left.Intact[shard] })
}

func (b *rebuilder) unknown(format string, args ...any) {
	b.report.Unknown = append(b.report.Unknown, fmt.Sprintf(format, args...))
}

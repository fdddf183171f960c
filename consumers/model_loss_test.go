package consumers

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
)

// losses is the part of a world in which the stream loses events and gets them back.
type losses struct {
	enabled     bool
	lost        offsets.Set
	unrecovered []uint64
	// origin has the first offset of each event that was stored again.
	origin map[uint64]uint64
	// unrecorded were delivered, and the disk does not say so. Nothing could tell
	// their sequences after both a crash and their loss.
	unrecorded map[uint64]bool
}

func (l *losses) first(offset uint64) uint64 { return cmp.Or(l.origin[offset], offset) }

func (w *world) lose() {
	if !w.enabled || len(w.events) == 0 {
		return
	}
	// Mostly a recent one, which is more likely to be unfinished.
	offset := uint64(len(w.events) - w.random.IntN(min(len(w.events), 5)))
	if !w.lost.Has(offset) && w.origin[offset] == 0 && !w.unrecorded[offset] {
		w.lost, w.unrecovered = w.lost.Union(offsets.Of(offset)), append(w.unrecovered, offset)
		w.engine.missing = w.lost
	}
}

// bringBack stores a lost event again, by a repair or as its sender's retry.
func (w *world) bringBack() {
	if len(w.unrecovered) == 0 {
		return
	}
	ev := w.events[w.unrecovered[0]-1]
	if w.unrecovered = w.unrecovered[1:]; !w.chance(4) {
		ev.RecoveredFrom = ev.Offset
	}
	offset := uint64(len(w.events) + 1)
	w.origin[offset], ev.Offset = ev.Offset, offset
	w.events = append(w.events, ev)
}

func (w *world) laterOfResource(ev *event.Event) []event.Event {
	return slices.DeleteFunc(slices.Clone(w.events[ev.RecoveredFrom:]), func(other event.Event) bool {
		return other.ResourceID != ev.ResourceID || w.lost.Has(other.Offset)
	})
}

func (w *world) hasLater(ev event.Event) bool {
	return slices.ContainsFunc(w.events[ev.Offset:], func(other event.Event) bool {
		return other.ResourceID == ev.ResourceID && other.ID != ev.ID
	})
}

// checkRecovered checks a recovered event that no sequence places.
func (w *world) checkRecovered(a attempt) {
	w.check(a.RecoveredFrom == w.first(a.Offset), "%s is said to come from offset %d", a.ID, a.RecoveredFrom)
	if a.Sequence.Valid() {
		return
	}
	w.check(!a.Stale || w.hasLater(w.events[a.RecoveredFrom-1]), "the recovered %s is stale for nothing", a.ID)
	for _, later := range w.laterOfResource(&a.Event) {
		w.check(a.Stale || w.effects[later.Offset] == 0, "the recovered %s is fresh after %s", a.ID, later.ID)
	}
}

// TestRebuildLosesNothing takes each commit, or one shard's rows of it, out of a
// world's disk, and rebuilds the rest with progress of any age.
func TestRebuildLosesNothing(t *testing.T) {
	t.Parallel()
	seeds := uint64(100)
	if testing.Short() {
		seeds = 10
	}
	for seed := range seeds {
		w := newWorld(t, seed, 0)
		for range 250 {
			if w.chance(40) {
				w.crash()
			}
			w.step()
		}
		truth, claim := w.stored(), w.lastSelection()
		for lost := range w.disk {
			recordedAt := len(w.disk) - 1
			if w.chance(2) {
				recordedAt = claim + w.random.IntN(len(w.disk)-claim)
			}
			left := w.without(lost)
			b := newRebuilder(left, w.progressAt(recordedAt), nil, w.now)
			require.NoError(t, b.run(w))
			w.checkRebuilt(&truth, &b.state, recordedAt == len(w.disk)-1)
		}
	}
}

// lastSelection returns the first commit since the selection last changed.
func (w *world) lastSelection() (commit int) {
	for i := 1; i < len(w.disk); i++ {
		before, _ := decode[summary](w.disk[i-1].summary)
		if after, _ := decode[summary](w.disk[i].summary); !after.sameEvents(before.selection) {
			commit = i
		}
	}
	return commit
}

func (w *world) progressAt(commit int) ledger.Progress {
	tracker := newProgressTracker(new(journal.Tables))
	for _, b := range w.disk[:commit+1] {
		require.NoError(w.t, b.rows.Each(tracker.apply))
	}
	return tracker.progress(uint64(commit+1), w.disk[commit].summary)
}

// without returns what is left of the disk once a commit is lost, or the rows that
// it had in one shard.
func (w *world) without(lost int) *journal.Salvaged {
	left := new(journal.Salvaged)
	var shards []journal.Shard
	require.NoError(w.t, w.disk[lost].rows.Each(func(table journal.Table, key journal.Key, _ []byte) { shards = append(shards, table.Shard(key)) }))
	if len(shards) > 0 && w.chance(2) {
		for shard := range left.Intact {
			left.Intact[shard] = true
		}
		left.Intact[shards[w.random.IntN(len(shards))]] = false
	}
	for i, b := range w.disk {
		if i != lost || slices.Contains(left.Intact[:], true) {
			left.Entry, left.Summary = uint64(i+1), b.summary
		}
		require.NoError(w.t, b.rows.Each(func(table journal.Table, key journal.Key, value []byte) {
			if i != lost || left.Intact[table.Shard(key)] {
				left.Tables.Put(table, key, value)
			}
		}))
	}
	return left
}

// pendingOffsets returns the offsets of dead letters and of tasks that are no replay's.
func pendingOffsets(s *state) offsets.Set {
	p := newProgressTracker(s.tables).progress(0, nil)
	return p.Unfinished.Union(p.Dead)
}

func (w *world) checkRebuilt(truth, rebuilt *state, current bool) {
	pending, again := pendingOffsets(truth), pendingOffsets(rebuilt)
	for _, ev := range w.events {
		first := readIdentity(rebuilt.tables.Get(identityTable, identityKey(&ev))).offset
		unread := ev.Offset > rebuilt.Position && first != ev.Offset
		diedInReplay := readLetter(truth.tables.Get(letterTable, offsetKey(ev.Offset, 0))).replay != 0
		owed := pending.Has(ev.Offset) && truth.selects(&ev) && !diedInReplay
		w.check(!owed || again.Has(ev.Offset) || unread && !w.lost.Has(ev.Offset) || w.lost.Has(ev.Offset) && first == 0,
			"offset %d was unfinished and is lost", ev.Offset)
		w.check(!current || pending.Has(ev.Offset) || !again.Has(ev.Offset), "offset %d was finished and comes again", ev.Offset)
		known := readIdentity(truth.tables.Get(identityTable, identityKey(&ev))).offset == ev.Offset
		w.check(!known || first != 0 || unread || !truth.selects(&ev) || w.lost.Has(ev.Offset), "the identity of offset %d is forgotten", ev.Offset)
	}
	w.check(rebuilt.checkOrders() == nil, "the orders have a gap")
}

func TestCoarsenKeepsEveryOffset(t *testing.T) {
	set := offsets.Of(1, 3, 10, 11, 13, 100, 1000)
	require.Equal(t, set, coarsen(set, 6))
	require.Equal(t, offsets.Set{{From: 1, To: 3}, {From: 10, To: 13}, {From: 100, To: 100}, {From: 1000, To: 1000}}, coarsen(set, 4))
	require.Equal(t, offsets.Between(1, 1000), coarsen(set, 1))
}

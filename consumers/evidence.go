package consumers

import (
	"cmp"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/internal/ledger"
)

// standing is what a rebuild concludes of one event that the consumer had read.
type standing uint8

const (
	finished standing = iota
	// waiting is certain to be unfinished, and uncertain may have been finished.
	waiting
	uncertain
	// dead is a dead letter, whose row may be lost.
	dead
)

// evidence is what is known of a damaged consumer beside its rows. Any row of a
// shard that is not intact may be missing, or may be one that was deleted since.
type evidence struct {
	// last is the newest summary that is left, and intact marks the shards that
	// agree with it.
	last   summary
	intact func(journal.Table, uint64) bool
	// recorded is the progress in the ledger, and then its summary. They are zero
	// if there is none under the last selection. current means that it is of the
	// same moment as last.
	recorded ledger.Progress
	then     summary
	current  bool
	// deathsLost means that an event has died since then, and its row is lost.
	deathsLost bool
	// moved has the earlier offset of each event that was recovered since then.
	moved map[uint64]uint64
}

// names reports whether the progress has an offset as unfinished or dead.
func (v *evidence) names(offset uint64) bool {
	return v.recorded.Unfinished.Has(offset) || v.recorded.Dead.Has(offset)
}

// provesFinished reports whether the progress has an offset as finished.
func (v *evidence) provesFinished(offset uint64) bool {
	return offset <= v.recorded.Position && !v.names(offset)
}

// standing is given the first task and the dead letter that an offset has, or nil.
func (v *evidence) standing(offset uint64, t *task, l *letter) standing {
	tasksIntact, lettersIntact := v.intact(taskTable, offset), v.intact(letterTable, offset)
	recordedAs := cmp.Or(v.moved[offset], offset)
	unfinished, wasDead := v.recorded.Unfinished.Has(recordedAs), v.recorded.Dead.Has(recordedAs)
	// Above the position is what was read under an earlier selection.
	unrecorded := !v.current && offset > v.recorded.Position && (offset <= v.last.Position || t != nil || v.recorded.Entry == 0)

	mayWait := t != nil
	if !tasksIntact {
		mayBeRetried := wasDead && v.last.Obeyed != v.then.Obeyed
		mayWait = v.last.Oldest != 0 && offset >= v.last.Oldest && (unrecorded || unfinished || mayBeRetried)
	}
	mayBeDead := l != nil
	if !lettersIntact {
		mayBeDead = v.last.Dead > 0 && (wasDead || l != nil && (unrecorded || l.serial > v.then.Died))
	}
	switch {
	case t != nil && tasksIntact:
		return waiting
	case mayBeDead && (l != nil || !mayWait || !unfinished):
		return dead
	case mayWait && v.current && v.exactlyUnfinished():
		return waiting
	case mayWait, v.deathsLost && !lettersIntact && (unrecorded || unfinished):
		return uncertain
	default:
		return finished
	}
}

// exactlyUnfinished reports whether the recorded offsets are no superset.
func (v *evidence) exactlyUnfinished() bool {
	return len(v.recorded.Unfinished) < maxProgressRuns && v.recorded.Unfinished.Count() == v.then.Tasks
}

func (v *evidence) exactlyDead() bool { return v.recorded.Dead.Count() == v.then.Dead }

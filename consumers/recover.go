package consumers

import (
	"iter"
	"time"

	"github.com/bridge/bridge/event"
)

// eventSource is how recovery reads the stream.
type eventSource interface {
	// after yields the events of some sources that come after an offset.
	after(offset uint64, sources []string) iter.Seq2[*event.Event, error]
	// at returns one event. A [PermanentError] means that it never will.
	at(offset uint64) (*event.Event, error)
}

// recover makes a new engine safe to run, with the selection in its config.
//
// A copy that crashed may have handed over events that it left no record of.
// They are among the next window of events, which therefore get their places in
// the lanes before a retried dead letter can. If the selection has changed they
// may never be handed over again, so they are counted as handed over now.
func (e *engine) recover(source eventSource, now time.Time) error {
	wanted := e.config.selection()
	reselected := !e.sameEvents(wanted)
	if crashed := e.Holder != nil; crashed {
		for ev, err := range source.after(e.Position, e.Sources) {
			if err != nil {
				return err
			}
			if e.admit(ev); e.unsynced >= window {
				break
			}
		}
		if reselected {
			if err := e.presumeHanded(source, now); err != nil {
				return err
			}
		}
	}
	if e.selection = wanted; reselected {
		e.FormerPosition, e.Position = e.furthest(), 0 // admit skips what it has seen
	}
	e.obey(nil)
	return nil
}

// presumeHanded begins an attempt in every lane, and calls no handler.
func (e *engine) presumeHanded(source eventSource, now time.Time) error {
	for l := e.lanes.Take(now); l != nil; l = e.lanes.Take(now) {
		ev, err := l.Head().event, error(nil)
		if ev == nil {
			ev, err = stillStored(source, l.Head().offset)
		}
		if err != nil {
			return err
		}
		if ev == nil || e.begin(l, ev, false, now) != nil {
			e.rest(l)
		}
	}
	return nil
}

package consumers

import (
	"slices"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/stream"
)

// obey takes note of new orders, and carries out all that are pending.
func (e *engine) obey(arrived []order) {
	e.orders = append(e.orders, arrived...)
	for _, o := range e.pending() {
		e.Obeyed, e.next.urgent = o.Number, true
		switch o.Verb {
		case verbPause, verbResume:
			e.Paused = o.Verb == verbPause
		case verbRetry, verbDrop:
			e.exhume(o)
		case verbReplay:
			if e.Replay == 0 {
				e.Replay = o.Number
			}
		}
	}
}

// exhume retries or drops the dead letters that an order covers.
func (e *engine) exhume(o order) {
	offsets := []uint64{o.Offset}
	if o.Offset == 0 {
		offsets = e.offsets(letterTable)
	}
	for _, offset := range offsets {
		row := e.tables.Get(letterTable, offsetKey(offset, 0))
		l := readLetter(row)
		if row == nil || !o.covers(offset, l) {
			continue
		}
		e.removeLetter(offset)
		switch {
		case o.Verb == verbRetry:
			e.enqueue(l.resource, task{offset: offset, order: o.Number, replay: l.replay, progress: &progress{checkpoint: l.checkpoint}}, nil)
		case l.replay == 0: // giving up on a replay leaves the event's first fate
			e.drop(offset, Discarded)
		}
	}
}

// replayFilter returns the events that the replay under way has yet to look at.
func (e *engine) replayFilter() stream.Filter {
	filter := e.orders[e.Replay-1].Replay.filter(e.selection)
	filter.From = max(filter.From, e.ReplayFrom)
	return filter
}

// admitReplay takes the next event of [engine.replayFilter].
func (e *engine) admitReplay(ev *event.Event) {
	e.ReplayFrom = ev.Offset + 1
	e.countRead(ev)
	if e.replays(e.orders[e.Replay-1].Replay, ev) {
		e.enqueue(resourceKey(ev.Resource()), task{offset: ev.Offset, order: e.Replay, replay: e.Replay}, ev)
	}
}

// endReplay moves on to the next replay, if one is waiting.
func (e *engine) endReplay() {
	later := e.orders[e.Replay:e.Obeyed]
	e.Replay, e.ReplayFrom, e.next.urgent = 0, 0, true
	if i := slices.IndexFunc(later, func(o order) bool { return o.Verb == verbReplay }); i >= 0 {
		e.Replay = later[i].Number
	}
}

// replays reports whether a replay hands over an event that its filter selects.
// It leaves out what the consumer has not taken up, and what its mode drops,
// unless the operator names that one event.
func (s *state) replays(r Replay, ev *event.Event) bool {
	if !s.selects(ev) || !s.identify(ev) {
		return false
	}
	fate := s.dropped(ev.Offset)
	return r.ID != "" || r.From == r.To || (fate != Repeat && (fate != Stale || s.Mode == Every))
}

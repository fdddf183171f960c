package consumers

import (
	"context"
	"errors"
	"iter"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/stream"
)

// storedEvents is the eventSource of a real store.
type storedEvents struct {
	ctx   context.Context
	store *stream.Store
}

func (s storedEvents) after(offset uint64, sources []string) iter.Seq2[*event.Event, error] {
	return func(yield func(*event.Event, error) bool) {
		for ev, err := range s.store.Events(s.ctx, stream.Filter{Sources: sources, From: offset + 1}) {
			if !yield(admissible(ev, err)) {
				return
			}
		}
	}
}

func (s storedEvents) at(offset uint64) (*event.Event, error) {
	ev, err := s.store.Event(s.ctx, offset)
	if errors.Is(err, stream.ErrNotFound) {
		ev, err = keptEvent(s.ctx, s.store, offset)
	}
	if errors.Is(err, stream.ErrNotFound) {
		return nil, Permanent(errors.New("the event is no longer stored"))
	}
	if unreadable(ev, err) {
		return nil, Permanent(err)
	}
	return &ev, err
}

// unreadable reports whether err is about a stored message that is no event.
func unreadable(ev event.Event, err error) bool { return err != nil && ev.Offset != 0 }

// admissible turns the result of a read into what [engine.admit] takes.
func admissible(ev event.Event, err error) (*event.Event, error) {
	if unreadable(ev, err) {
		return &event.Event{Offset: ev.Offset}, nil
	}
	return &ev, err
}

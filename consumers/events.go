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
		return nil, errGone
	}
	if unreadable(ev, err) {
		return nil, Permanent(err)
	}
	return &ev, err
}

// laterOfResource yields, without their bodies, the events of ev's resource that
// are stored after its original offset.
func (s storedEvents) laterOfResource(ev *event.Event) iter.Seq2[*event.Event, error] {
	names := s.store.Names()
	span := stream.Range{
		Stream: names.Stream(stream.Name), Subjects: []string{names.Subject(stream.Subject(ev.Resource()))},
		From: ev.OriginalOffset() + 1, HeadersOnly: true,
	}
	return func(yield func(*event.Event, error) bool) {
		for msg, err := range s.store.Scan(s.ctx, span) {
			if err != nil {
				yield(nil, err)
			} else if !yield(admissible(stream.DecodeStored(msg))) {
				return
			}
		}
	}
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

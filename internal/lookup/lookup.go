// Package lookup finds events in a large store without reading all of it.
//
// The stream's subjects hold neither an event's id nor its type, so an
// [Indexer] keeps a few bytes about each event in a stream of its own, one
// message for each segment of consecutive offsets. The index only rules events
// out. Whatever it lets through is read and checked, and a segment that it
// lacks is scanned, so an answer is the same without it, only slower.
package lookup

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/stream"
)

// StreamName is the JetStream stream that holds the index. It is derived from
// the events, so it needs no backup and may be deleted at any time.
const StreamName = stream.IndexName

const (
	subjectPrefix = "bridge.index."
	// layout changes with the encoding of a segment, which retires the old ones.
	layout = 1
	// dense is the number of candidates in a segment from which one scan costs
	// less than asking for each.
	dense = segmentSize / 16
)

// subject returns where segment n of an event stream is kept. It has the
// stream's time of creation, since a new stream uses the same offsets again.
func subject(names stream.Names, events *jetstream.StreamInfo, n uint64) string {
	return names.Subject(fmt.Sprintf("%s%d.%d.%d", subjectPrefix, layout, events.Created.UnixNano(), n))
}

// Query selects stored events. Its filter's Follow is not used.
type Query struct {
	stream.Filter
	// Text, if set, must be the event's id, its resource's id or its offset,
	// which may be written with a leading '#'.
	Text        string
	NewestFirst bool
}

// Match reports whether the query selects e.
func (q Query) Match(e event.Event) bool {
	return q.Filter.Match(e) && (q.Text == "" || q.Text == e.ID || q.Text == e.ResourceID || q.textOffset() == e.Offset)
}

// textOffset returns the offset that Text names, or 0.
func (q Query) textOffset() uint64 {
	offset, _ := strconv.ParseUint(strings.TrimPrefix(q.Text, "#"), 10, 64)
	return offset
}

// Events yields the selected events in bounded memory, and reads little more
// than the caller takes. It skips messages that are not events. An error is the
// last thing that it yields.
func Events(ctx context.Context, store *stream.Store, q Query) iter.Seq2[event.Event, error] {
	return func(yield func(event.Event, error) bool) {
		s := search{Query: q, store: store}
		if err := s.run(ctx, func(e event.Event) bool { return yield(e, nil) }); err != nil {
			yield(event.Event{}, err)
		}
	}
}

type search struct {
	Query
	store  *stream.Store
	events *jetstream.StreamInfo
	index  jetstream.Stream // nil if there is none to read
}

func (s *search) run(ctx context.Context, found func(event.Event) bool) (err error) {
	if s.events, err = s.store.Info(ctx); err != nil {
		return err
	}
	from, to := max(s.From, s.events.State.FirstSeq, 1), s.events.State.LastSeq
	if s.To != 0 {
		to = min(to, s.To)
	}
	if from > to {
		return nil
	}
	if index, err := s.store.JetStream().Stream(ctx, s.store.Names().Stream(StreamName)); err == nil {
		s.index = index
	}
	for i := range segmentOf(to) - segmentOf(from) + 1 {
		n := segmentOf(from) + i
		if s.NewestFirst {
			n = segmentOf(to) - i
		}
		first, last := bounds(n)
		offsets, err := s.candidates(ctx, max(first, from), min(last, to))
		if err != nil {
			return err
		}
		for e, err := range s.read(ctx, offsets) {
			switch {
			case errors.Is(err, stream.ErrNotFound), err != nil && e.Offset != 0: // removed, or not an event
			case err != nil:
				return err
			case s.Match(e) && !found(e):
				return nil
			}
		}
	}
	return nil
}

// candidates returns the offsets to check in a part of one segment.
func (s *search) candidates(ctx context.Context, from, to uint64) (offsets []uint64, err error) {
	segment := s.indexed(ctx, segmentOf(from))
	if segment == nil {
		if segment, err = scanSegment(ctx, s.store, from, to); err != nil {
			return nil, err
		}
	}
	return segment.candidates(s.Query, from, to), nil
}

// indexed returns segment n if the index has it and can be read, or else nil.
func (s *search) indexed(ctx context.Context, n uint64) *segment {
	if s.index == nil {
		return nil
	}
	msg, err := s.index.GetLastMsgForSubject(ctx, subject(s.store.Names(), s.events, n))
	if err != nil {
		if !errors.Is(err, jetstream.ErrMsgNotFound) {
			s.index = nil // do not wait for it again
		}
		return nil
	}
	segment, _ := decodeSegment(msg.Data)
	return segment
}

// read yields the events at the offsets, and maybe some between them.
func (s *search) read(ctx context.Context, offsets []uint64) iter.Seq2[event.Event, error] {
	if s.NewestFirst {
		slices.Reverse(offsets)
	} else if len(offsets) >= dense {
		return s.store.Events(ctx, stream.Filter{From: offsets[0], To: offsets[len(offsets)-1]})
	}
	return func(yield func(event.Event, error) bool) {
		for _, offset := range offsets {
			if !yield(s.store.Event(ctx, offset)) {
				return
			}
		}
	}
}

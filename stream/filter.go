package stream

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/bridge/bridge/event"
)

// clockSlack is how far a NATS server's clock may be behind a bridge's.
const clockSlack = 5 * time.Minute

// Filter selects events. A zero field selects all.
type Filter struct {
	Sources      []string
	Types        event.Types
	ID           string
	ResourceType string
	ResourceID   string
	// Since is the earliest time received, and Until the first that is too late.
	Since, Until time.Time
	// From and To are the lowest and the highest offset.
	From, To uint64
	// Follow waits for new events until the context ends.
	Follow bool
}

// Match reports whether the filter selects e.
func (f Filter) Match(e event.Event) bool {
	resource := e.Resource()
	return (len(f.Sources) == 0 || slices.Contains(f.Sources, e.Source)) &&
		f.Types.Match(e.Type) &&
		(f.ID == "" || f.ID == e.ID) &&
		(f.ResourceType == "" || f.ResourceType == resource.Type) &&
		(f.ResourceID == "" || f.ResourceID == resource.ID) &&
		!e.ReceivedAt.Before(f.Since) &&
		(f.Until.IsZero() || e.ReceivedAt.Before(f.Until)) &&
		e.Offset >= f.From &&
		(f.To == 0 || e.Offset <= f.To)
}

// span returns the part of the stream that holds all that the filter selects.
func (f Filter) span(names Names) Range {
	span := Range{Stream: names.Stream(Name), From: f.From, To: f.To, Follow: f.Follow}
	if !f.Since.IsZero() {
		span.Since = f.Since.Add(-clockSlack)
	}
	sources := slices.Compact(slices.Sorted(slices.Values(f.Sources)))
	if len(sources) == 0 {
		sources = []string{""}
	}
	for _, source := range sources {
		if source != "" || f.ResourceType != "" || f.ResourceID != "" {
			span.Subjects = append(span.Subjects, names.Subject(subjectPrefix+wildcard(source)+"."+wildcard(f.ResourceType)+"."+wildcard(f.ResourceID)))
		}
	}
	return span
}

// wildcard returns the token for text, or one that matches all if it is empty.
func wildcard(text string) string {
	if text == "" {
		return "*"
	}
	return token(text)
}

// Events yields the selected events, oldest first, in bounded memory.
func (s *Store) Events(ctx context.Context, filter Filter) iter.Seq2[event.Event, error] {
	return func(yield func(event.Event, error) bool) {
		for msg, err := range s.Scan(ctx, filter.span(s.Names())) {
			if err != nil {
				yield(event.Event{}, err)
				return
			}
			e, err := DecodeStored(msg)
			if (err != nil || filter.Match(e)) && !yield(e, err) {
				return
			}
		}
	}
}

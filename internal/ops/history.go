package ops

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/ordering"
	"github.com/bridge/bridge/stream"
)

// Event returns the event at an offset, also if it has been pruned and only a
// dead letter keeps it.
func Event(ctx context.Context, store *stream.Store, offset uint64) (event.Event, error) {
	e, missing := store.Event(ctx, offset)
	if !errors.Is(missing, stream.ErrNotFound) {
		return e, missing
	}
	all, err := consumers.All(ctx, store)
	if err != nil {
		return e, err
	}
	for _, c := range all {
		for letter, err := range c.DeadLetters(ctx, offset) {
			if errors.Is(err, consumers.ErrDamaged) {
				break
			}
			if err != nil || letter.Offset == offset && letter.Source != "" {
				return letter.Event, err
			}
			break
		}
	}
	return e, missing
}

// Handling is what one consumer did with an event.
type Handling struct {
	Consumer string
	consumers.Outcome
}

// Handlings returns, for each event, what every consumer did with it.
func Handlings(ctx context.Context, store *stream.Store, events []event.Event) ([][]Handling, error) {
	if len(events) == 0 {
		return nil, nil
	}
	all, err := consumers.All(ctx, store)
	if err != nil {
		return nil, err
	}
	handlings := make([][]Handling, len(events))
	for i := range handlings {
		handlings[i] = make([]Handling, len(all))
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for column, c := range all {
		group.Go(func() error {
			outcomes, err := c.Outcomes(ctx, events)
			if err != nil {
				return fmt.Errorf("consumer %s: %w", c.Name(), err)
			}
			for i, outcome := range outcomes {
				handlings[i][column] = Handling{c.Name(), outcome}
			}
			return nil
		})
	}
	return handlings, group.Wait()
}

// Step is an event in the timeline of its resource.
type Step struct {
	event.Event
	// Before is what the resource's earlier events have reached.
	Before ordering.Highest
}

// Highest returns the highest earlier sequence of the event's kind.
func (s Step) Highest() event.Sequence { return s.Before.Of(s.Sequence.Kind) }

// Stale reports whether a newer event of the resource arrived first.
func (s Step) Stale() bool { return ordering.Below(s.Sequence, s.Highest()) }

// Timeline yields a resource's events in order of arrival. To go on from a
// step, give its Offset and Before; to start at the first, give zeros.
func Timeline(ctx context.Context, store *stream.Store, r event.Resource, from uint64, highest ordering.Highest) iter.Seq2[Step, error] {
	filter := stream.Filter{Sources: []string{r.Source}, ResourceType: r.Type, ResourceID: r.ID, From: from}
	return func(yield func(Step, error) bool) {
		highest := highest
		for e, err := range Events(ctx, store, filter) {
			if err == nil && e.Resource() != r { // an empty type in the filter matches any
				continue
			}
			if !yield(Step{e, highest}, err) {
				return
			}
			highest = highest.With(e.Sequence)
		}
	}
}

package consumers

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
)

// DeadLetter is an event that a consumer gave up.
type DeadLetter struct {
	// Event has only its Offset if it was deleted behind the bridge's back, or
	// if the message there is not an event.
	event.Event
	Consumer string
	// Error is the last one, and Attempts counts the failures since the event
	// was first handed over or last retried.
	Error    string
	Attempts int
	DiedAt   time.Time
}

// DeadLetters yields the dead letters from an offset on, oldest first. It reads
// each event as it goes, so a caller that stops early pays for no more.
func (c *Consumer) DeadLetters(ctx context.Context, from uint64) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		s, err := c.read(ctx, letterTable.Shards()...)
		if err != nil {
			yield(DeadLetter{}, err)
			return
		}
		for _, offset := range s.offsets(letterTable) {
			l, fate := s.letter(offset)
			if fate != Dead || offset < from {
				continue
			}
			dead := DeadLetter{Event: event.Event{Offset: offset}, Consumer: c.name, Error: l.lastError, Attempts: l.failures, DiedAt: l.diedAt}
			ev, err := storedEvents{ctx, c.store}.at(offset)
			if _, gone := errors.AsType[*PermanentError](err); gone {
				err = nil
			} else if err == nil {
				dead.Event = *ev
			}
			if !yield(dead, err) || err != nil {
				return
			}
		}
	}
}

// letter returns the dead letter at an offset and its fate once the pending
// orders are obeyed, or "" if there is none.
func (s *state) letter(offset uint64) (letter, Fate) {
	row := s.tables.Get(letterTable, offsetKey(offset, 0))
	if row == nil {
		return letter{}, ""
	}
	l := readLetter(row)
	for _, o := range s.pending() {
		switch {
		case !o.covers(offset, l):
		case o.Verb == verbRetry:
			return l, Waiting
		default:
			return l, Discarded
		}
	}
	return l, Dead
}

// RetryDead puts the dead letter at an offset at the back of its resource's
// queue, with fresh attempts. The ordering rule applies to it as to any event.
func (c *Consumer) RetryDead(ctx context.Context, offset uint64) error {
	return c.exhumeOne(ctx, verbRetry, offset)
}

// DropDead gives up the dead letter at an offset for good.
func (c *Consumer) DropDead(ctx context.Context, offset uint64) error {
	return c.exhumeOne(ctx, verbDrop, offset)
}

// RetryAllDead is [Consumer.RetryDead] for every dead letter, and counts them.
func (c *Consumer) RetryAllDead(ctx context.Context) (uint64, error) {
	return c.exhume(ctx, order{Verb: verbRetry}, letterTable.Shards())
}

// DropAllDead is [Consumer.DropDead] for every dead letter, and counts them.
func (c *Consumer) DropAllDead(ctx context.Context) (uint64, error) {
	return c.exhume(ctx, order{Verb: verbDrop}, letterTable.Shards())
}

func (c *Consumer) exhumeOne(ctx context.Context, verb verb, offset uint64) (err error) {
	var count uint64
	if offset != 0 {
		count, err = c.exhume(ctx, order{Verb: verb, Offset: offset}, []journal.Shard{letterTable.Shard(offsetKey(offset, 0))})
	}
	if err == nil && count == 0 {
		return fmt.Errorf("dead letter %d of consumer %s: %w", offset, c.name, ErrNotFound)
	}
	return err
}

func (c *Consumer) exhume(ctx context.Context, o order, shards []journal.Shard) (count uint64, err error) {
	err = c.give(ctx, func() (order, error) {
		s, err := c.read(ctx, shards...)
		if err != nil {
			return order{}, err
		}
		o.Serial, o.Count = s.Died, 0
		for _, offset := range s.offsets(letterTable) {
			if l, fate := s.letter(offset); fate == Dead && o.covers(offset, l) {
				o.Count++
			}
		}
		if o.Count == 0 {
			return order{}, nil
		}
		return o, nil
	})
	return o.Count, err
}

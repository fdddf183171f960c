package ops

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/stream"
)

// ConsumerRecord is a consumer's status in JSON.
type ConsumerRecord struct {
	Name          string         `json:"name"`
	Status        string         `json:"status"`
	Problem       string         `json:"problem,omitempty"`
	Sources       []string       `json:"sources"`
	Types         event.Types    `json:"types,omitempty"`
	Mode          consumers.Mode `json:"mode"`
	Paused        bool           `json:"paused"`
	Replaying     bool           `json:"replaying"`
	Holder        string         `json:"holder,omitempty"`
	Standbys      []string       `json:"standbys,omitempty"`
	Position      uint64         `json:"position"`
	Lag           uint64         `json:"lag"`
	OldestWaiting time.Time      `json:"oldest_waiting,omitzero"`
	Retrying      uint64         `json:"retrying"`
	Dead          uint64         `json:"dead"`
	Missed        uint64         `json:"missed"`
	Handled       uint64         `json:"handled"`
	Failed        uint64         `json:"failed"`
	Stale         uint64         `json:"stale"`
	Repeats       uint64         `json:"repeats"`
}

// NewConsumerRecord returns the JSON form of s.
func NewConsumerRecord(s consumers.Status) ConsumerRecord {
	return ConsumerRecord{
		Name: s.Name, Status: s.Activity(), Problem: s.Problem, Sources: s.Sources, Types: s.Types, Mode: s.Mode,
		Paused: s.Paused, Replaying: s.Replaying, Holder: s.Holder, Standbys: s.Standbys,
		Position: s.Position, Lag: s.Lag, OldestWaiting: s.OldestWaiting, Retrying: s.Retrying, Dead: s.Dead, Missed: s.Missed,
		Handled: s.Handled, Failed: s.Failed, Stale: s.Stale, Repeats: s.Repeats,
	}
}

// DeadRecord is a dead letter in JSON.
type DeadRecord struct {
	Consumer string    `json:"consumer"`
	Error    string    `json:"error"`
	Attempts int       `json:"attempts"`
	DiedAt   time.Time `json:"died_at"`
	EventRecord
}

// NewDeadRecord returns the JSON form of d.
func NewDeadRecord(d consumers.DeadLetter) DeadRecord {
	return DeadRecord{Consumer: d.Consumer, Error: d.Error, Attempts: d.Attempts, DiedAt: d.DiedAt.UTC(), EventRecord: NewEventRecord(d.Event)}
}

// DeadLetters yields the dead letters of several consumers, oldest event first. A
// consumer whose state is damaged hides none of the others': its error comes last.
func DeadLetters(ctx context.Context, of []*consumers.Consumer) iter.Seq2[consumers.DeadLetter, error] {
	return func(yield func(consumers.DeadLetter, error) bool) {
		type cursor struct {
			next   func() (consumers.DeadLetter, error, bool)
			letter consumers.DeadLetter
			err    error
			more   bool
		}
		cursors := make([]cursor, len(of))
		var damaged error
		for i := range cursors {
			next, stop := iter.Pull2(of[i].DeadLetters(ctx, 0))
			defer stop()
			c := &cursors[i]
			c.next = next
			if c.letter, c.err, c.more = next(); errors.Is(c.err, consumers.ErrDamaged) {
				damaged, c.more = errors.Join(damaged, fmt.Errorf("consumer %s: %w", of[i].Name(), c.err)), false
			}
		}
		for {
			var first *cursor
			for i := range cursors {
				if c := &cursors[i]; c.more && (first == nil || c.letter.Offset < first.letter.Offset) {
					first = c
				}
			}
			if first == nil && damaged != nil {
				yield(consumers.DeadLetter{}, damaged)
			}
			if first == nil || !yield(first.letter, first.err) || first.err != nil {
				return
			}
			first.letter, first.err, first.more = first.next()
		}
	}
}

// StateRecord is what a consumer knows of a resource, in JSON.
type StateRecord struct {
	Consumer     string `json:"consumer"`
	Source       string `json:"source"`
	ResourceType string `json:"resource_type"`
	ResourceID   string `json:"resource_id"`
	// Sequence is the highest applied, and Offset that of its event.
	Sequence *int64 `json:"sequence"`
	Offset   uint64 `json:"offset,omitempty"`
	// Handed is the highest sequence that was handed over, applied or not.
	Handed int64 `json:"handed_sequence"`
}

// States yields each consumer's state of the resources with an id, or of all.
func States(ctx context.Context, of []*consumers.Consumer, resourceID string) iter.Seq2[StateRecord, error] {
	return func(yield func(StateRecord, error) bool) {
		for _, c := range of {
			states, err := c.States(ctx, resourceID)
			if err != nil {
				yield(StateRecord{}, err)
				return
			}
			for _, s := range states {
				record := StateRecord{Consumer: c.Name(), Source: s.Source, ResourceType: s.Type, ResourceID: s.ID, Offset: s.Offset, Handed: s.Handed.Value}
				if s.Applied.Valid() {
					record.Sequence = &s.Applied.Value
				}
				if !yield(record, nil) {
					return
				}
			}
		}
	}
}

// DropRecord is an event that a consumer dropped, in JSON.
type DropRecord struct {
	Consumer string         `json:"consumer"`
	Reason   consumers.Fate `json:"reason"`
	EventRecord
}

// Drops yields the stored events that each consumer dropped, of the resources
// with an id, or of all.
func Drops(ctx context.Context, store *stream.Store, of []*consumers.Consumer, resourceID string) iter.Seq2[DropRecord, error] {
	return func(yield func(DropRecord, error) bool) {
		for _, c := range of {
			drops, err := c.Drops(ctx)
			if err == nil && resourceID != "" {
				drops, err = dropsOf(ctx, store, drops, resourceID)
			}
			if err != nil {
				yield(DropRecord{}, err)
				return
			}
			for _, drop := range drops {
				e, err := store.Event(ctx, drop.Offset)
				if errors.Is(err, stream.ErrNotFound) { // pruned
					continue
				}
				if e.Offset != 0 { // a message that is not an event is listed as far as it can be read
					err = nil
				}
				if !yield(DropRecord{Consumer: c.Name(), Reason: drop.Fate, EventRecord: NewEventRecord(e)}, err) {
					return
				}
			}
		}
	}
}

func dropsOf(ctx context.Context, store *stream.Store, drops []consumers.Drop, resourceID string) ([]consumers.Drop, error) {
	offsets := map[uint64]bool{}
	for e, err := range store.Events(ctx, stream.Filter{ResourceID: resourceID}) {
		if err != nil {
			return nil, err
		}
		offsets[e.Offset] = true
	}
	return slices.DeleteFunc(drops, func(d consumers.Drop) bool { return !offsets[d.Offset] }), nil
}

// Package ledger records what a store should hold, in a small stream of its own.
//
// NATS cannot tell a message that was pruned from one that a disk has lost. So
// whoever removes or skips offsets says so here first, and any other offset that
// is absent is a loss. docs/stream.md describes the format.
package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Versions is how many entries of one subject the stream keeps, so that a
// damaged one leaves an earlier one to go by.
const Versions = 4

// Ledger reads and writes the ledger of one store. It is safe for concurrent
// use, also by several processes.
type Ledger struct {
	js             jetstream.JetStream
	stream, prefix string
	create         func(context.Context) error

	state atomic.Pointer[State]

	// reading admits one reader at a time, and guards the fields below.
	reading  chan struct{}
	created  time.Time
	sequence uint64
	// additions counts the entries of offsets since the last compaction.
	additions int
}

// New returns the ledger in the named stream, whose subjects start with prefix.
// It calls create when it has to write and there is no such stream.
func New(js jetstream.JetStream, stream, prefix string, create func(context.Context) error) *Ledger {
	l := &Ledger{js: js, stream: stream, prefix: prefix, create: create, reading: make(chan struct{}, 1)}
	l.state.Store(newState())
	return l
}

// Last returns what [Ledger.Read] last returned, without a request.
func (l *Ledger) Last() *State { return l.state.Load() }

// Read returns the ledger with every entry that was written before the call. It
// takes one request if there is nothing new, and is empty if the stream is missing.
func (l *Ledger) Read(ctx context.Context) (*State, error) {
	unlock, err := l.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := l.catchUp(ctx); err != nil {
		return nil, fmt.Errorf("read stream %s: %w", l.stream, err)
	}
	return l.Last(), nil
}

func (l *Ledger) lock(ctx context.Context) (unlock func(), err error) {
	select {
	case l.reading <- struct{}{}:
		return func() { <-l.reading }, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("read stream %s: %w", l.stream, ctx.Err())
	}
}

// catchUp reads by sequence, which only the leader answers on a cluster.
func (l *Ledger) catchUp(ctx context.Context) error {
	source, err := l.js.Stream(ctx, l.stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		l.created, l.sequence, l.additions = time.Time{}, 0, 0
		l.state.Store(newState())
		return nil
	}
	if err != nil {
		return err
	}
	info, state, sequence, additions := source.CachedInfo(), l.Last(), l.sequence, l.additions
	switch replaced := !info.Created.Equal(l.created) || info.State.LastSeq < sequence; {
	case replaced:
		state, sequence, additions = newState(), 0, 0
	case info.State.LastSeq == sequence:
		return nil
	default:
		state = state.clone()
	}
	// It reads to the very end, since an entry may give way to a newer one meanwhile.
	for {
		msg, err := source.GetMsg(ctx, sequence+1, jetstream.WithGetMsgSubject(">"))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			break
		}
		if err != nil {
			return err
		}
		sequence = msg.Sequence
		var e entry
		if json.Unmarshal(msg.Data, &e) != nil {
			continue // not ours, and no reason to stop receiving
		}
		state.apply(e)
		if e.Kind == kindOffsets {
			additions++
		}
	}
	l.created, l.sequence, l.additions = info.Created, max(sequence, info.State.LastSeq), additions
	l.state.Store(state)
	return nil
}

// write returns once an entry is on disk. Of the entries with one subject, the
// stream keeps the last few.
func (l *Ledger) write(ctx context.Context, subject string, e entry) error {
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	subject = l.prefix + string(e.Kind) + "." + subject
	_, err = l.js.Publish(ctx, subject, data, jetstream.WithRetryAttempts(0))
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		if err = l.create(ctx); err == nil {
			_, err = l.js.Publish(ctx, subject, data)
		}
	}
	if err != nil {
		return fmt.Errorf("write to stream %s: %w", l.stream, err)
	}
	return nil
}

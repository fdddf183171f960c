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

	"github.com/bridge/bridge/internal/natsio"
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

	// last is replaced whole, so that no reader waits for another's requests.
	last atomic.Pointer[reading]
}

// reading is the ledger up to one of its entries.
type reading struct {
	state *State
	// created tells the stream from one that replaces it.
	created  time.Time
	sequence uint64
	// additions counts the entries of offsets since the last compaction.
	additions int
}

// New returns the ledger in the named stream, whose subjects start with prefix.
// It calls create when it has to write and there is no such stream.
func New(js jetstream.JetStream, stream, prefix string, create func(context.Context) error) *Ledger {
	l := &Ledger{js: js, stream: stream, prefix: prefix, create: create}
	l.last.Store(&reading{state: newState()})
	return l
}

// Last returns what [Ledger.Read] last returned, without a request.
func (l *Ledger) Last() *State { return l.last.Load().state }

// Read returns the ledger with every entry that was written before the call. It
// takes one request if there is nothing new, and is empty if the stream is missing.
func (l *Ledger) Read(ctx context.Context) (*State, error) {
	now, err := l.read(ctx)
	if err != nil {
		return nil, err
	}
	return now.state, nil
}

func (l *Ledger) read(ctx context.Context) (*reading, error) {
	from := l.last.Load()
	now, err := l.catchUp(ctx, from)
	if err != nil {
		return nil, fmt.Errorf("read stream %s: %w", l.stream, err)
	}
	// Another reader may have got further meanwhile.
	for !l.last.CompareAndSwap(from, now) {
		if from = l.last.Load(); !from.created.Equal(now.created) || from.sequence >= now.sequence {
			break
		}
	}
	return now, nil
}

// catchUp reads by sequence, which only the leader answers on a cluster.
func (l *Ledger) catchUp(ctx context.Context, from *reading) (*reading, error) {
	source, err := natsio.Stream(ctx, l.js, l.stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return &reading{state: newState()}, nil
	}
	if err != nil {
		return nil, err
	}
	info, now := source.CachedInfo(), *from
	switch replaced := !info.Created.Equal(from.created) || info.State.LastSeq < from.sequence; {
	case replaced:
		now = reading{state: newState(), created: info.Created}
	case info.State.LastSeq == from.sequence:
		return from, nil
	default:
		now.state = from.state.clone()
	}
	// It reads to the very end, since an entry may give way to a newer one meanwhile.
	for {
		msg, err := natsio.Get(ctx, source, now.sequence+1, jetstream.WithGetMsgSubject(">"))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			now.sequence = max(now.sequence, info.State.LastSeq)
			return &now, nil
		}
		if err != nil {
			return nil, err
		}
		now.sequence = msg.Sequence
		var e entry
		if json.Unmarshal(msg.Data, &e) != nil {
			continue // not ours, and no reason to stop receiving
		}
		now.state.apply(e)
		switch e.Kind {
		case kindOffsets:
			now.additions++
		case kindCompacted:
			now.additions = 0
		}
	}
}

// write returns once an entry is on disk. Of the entries with one subject, the
// stream keeps the last few.
func (l *Ledger) write(ctx context.Context, subject string, e entry) error {
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	subject = l.prefix + string(e.Kind) + "." + subject
	publish := func(ctx context.Context) (*jetstream.PubAck, error) { return l.js.Publish(ctx, subject, data) }
	if _, err = natsio.Ask(ctx, publish); errors.Is(err, jetstream.ErrNoStreamResponse) {
		if err = l.create(ctx); err == nil {
			_, err = natsio.Ask(ctx, publish)
		}
	}
	if err != nil {
		return fmt.Errorf("write to stream %s: %w", l.stream, err)
	}
	return nil
}

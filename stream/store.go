// Package stream keeps events in NATS JetStream: their format, the write path,
// the quarantine, and reading them back.
//
// Most programs only need a [Store] to hand to a consumer. Get one from
// [DialDir] for a bridge's embedded server, or from [Dial] for any NATS.
package stream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/commit"
)

// Name is the JetStream stream that holds the events.
const Name = "WEBHOOKS"

// recordOverhead is what the NATS file store adds to a message.
const recordOverhead = 34

var (
	// ErrNotFound means that nothing is stored at an offset.
	ErrNotFound = errors.New("not found")
	// ErrNoStream means that no bridge has served on this NATS yet.
	ErrNoStream = errors.New("this NATS has no " + Name + " stream yet; `bridge serve` creates it")
)

// Store is the event stream and its quarantine. It is safe for concurrent use.
type Store struct {
	js         jetstream.JetStream
	events     jetstream.Stream
	quarantine jetstream.Stream
	config     jetstream.StreamConfig // of events, when it was opened
	writer     *commit.Writer
	bodies     recentBodies
	// refusedSize is about the size of the last event, if storing it failed.
	refusedSize atomic.Int64
}

// Open returns the store that a bridge has created on js, changing nothing.
func Open(ctx context.Context, js jetstream.JetStream) (*Store, error) { return open(ctx, js, false) }

func open(ctx context.Context, js jetstream.JetStream, stagedInMemory bool) (*Store, error) {
	events, err := openStream(ctx, js, Name)
	if err != nil {
		return nil, err
	}
	quarantine, err := openStream(ctx, js, QuarantineName)
	if err != nil {
		return nil, err
	}
	config := events.CachedInfo().Config
	writer := commit.NewWriter(js, commit.Options{Atomic: config.AllowAtomicPublish, Replicated: config.Replicas > 1, StagedInMemory: stagedInMemory})
	return &Store{js: js, events: events, quarantine: quarantine, config: config, writer: writer, bodies: newRecentBodies()}, nil
}

func openStream(ctx context.Context, js jetstream.JetStream, name string) (jetstream.Stream, error) {
	s, err := js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, ErrNoStream
	}
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", name, err)
	}
	return s, checkFormat(s.CachedInfo().Config)
}

// Close closes the store's connection to NATS.
func (s *Store) Close() { s.js.Conn().Close() }

// JetStream returns the connection that the store uses.
func (s *Store) JetStream() jetstream.JetStream { return s.js }

// Replicas returns the number of copies that NATS keeps of each event.
func (s *Store) Replicas() int { return s.config.Replicas }

// MaxBody returns the largest body that the server takes beside any headers.
func (s *Store) MaxBody() int {
	payload := int(s.js.Conn().MaxPayload())
	if limit := int(s.config.MaxMsgSize); limit > 0 {
		payload = min(payload, limit)
	}
	return max(payload-maxHeaders, payload/2)
}

// Info asks the server for the event stream's settings and size.
func (s *Store) Info(ctx context.Context) (*jetstream.StreamInfo, error) {
	// Stream.Info writes to its receiver, which other goroutines are reading.
	fresh, err := openStream(ctx, s.js, Name)
	if err != nil {
		return nil, err
	}
	return fresh.CachedInfo(), nil
}

// Append stores e unless its identity is already there, and returns once the
// one or the other is on disk. After an error e may yet be stored, and its
// body must not be reused.
func (s *Store) Append(ctx context.Context, e event.Event) (event.Receipt, error) {
	receipts, err := s.AppendAll(ctx, []event.Event{e})
	if err != nil {
		return event.Receipt{}, err
	}
	return receipts[0], nil
}

// AppendAll is [Store.Append] for the events of one request, in their order.
func (s *Store) AppendAll(ctx context.Context, events []event.Event) ([]event.Receipt, error) {
	msgs := make([]*nats.Msg, len(events))
	for i, e := range events {
		msgs[i] = encode(e)
	}
	acks, err := s.writer.PublishInOrder(ctx, msgs)
	if err != nil {
		s.refusedSize.Store(int64(msgs[0].Size()) + recordOverhead)
		return nil, fmt.Errorf("store event: %w", err)
	}
	if s.refusedSize.Load() != 0 && len(acks) > 0 && !acks[0].Duplicate {
		s.refusedSize.Store(0)
	}
	receipts := make([]event.Receipt, len(events))
	for i, e := range events {
		if receipts[i], err = s.receipt(ctx, e, acks[i]); err != nil {
			return nil, err
		}
	}
	return receipts, nil
}

// receipt tells a repeat from a conflict by reading the original, so that the
// answer is the same after a restart and from every copy of the bridge.
func (s *Store) receipt(ctx context.Context, e event.Event, ack commit.Ack) (event.Receipt, error) {
	if !ack.Duplicate {
		s.bodies.add(ack.Sequence, e.Body)
		return event.Receipt{Outcome: event.Stored, Offset: ack.Sequence}, nil
	}
	if s.bodies.has(ack.Sequence, e.Body) {
		return event.Receipt{Outcome: event.Repeated, Offset: ack.Sequence}, nil
	}
	original, err := get(ctx, s.events, ack.Sequence)
	switch {
	case errors.Is(err, ErrNotFound): // an operator removed it, so there is nothing to contradict
	case err != nil:
		return event.Receipt{}, err
	case !bytes.Equal(original.Data, e.Body):
		return event.Receipt{Outcome: event.Conflicting, Offset: ack.Sequence}, nil
	}
	return event.Receipt{Outcome: event.Repeated, Offset: ack.Sequence}, nil
}

// Event returns the event at an offset, or [ErrNotFound].
func (s *Store) Event(ctx context.Context, offset uint64) (event.Event, error) {
	msg, err := get(ctx, s.events, offset)
	if err != nil {
		return event.Event{}, err
	}
	return DecodeStored(msg)
}

func get(ctx context.Context, from jetstream.Stream, offset uint64) (*jetstream.RawStreamMsg, error) {
	if offset == 0 {
		return nil, fmt.Errorf("offset 0: %w", ErrNotFound)
	}
	msg, err := from.GetMsg(ctx, offset)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		err = ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("offset %d: %w", offset, err)
	}
	return msg, nil
}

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

// New returns the ledger in the named stream, whose subjects start with prefix.
// It calls create when it has to write and there is no such stream.
func New(js jetstream.JetStream, stream, prefix string, create func(context.Context) error) *Ledger {
	l := &Ledger{js: js, stream: stream, prefix: prefix, create: create}
	l.last.Store(&reading{state: newState()})
	return l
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

package consumers

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/stream"
)

// StreamPrefix and a consumer's name make the name of the JetStream stream
// that holds its state, in a store without a namespace.
const StreamPrefix = stream.JournalPrefix

// Export yields messages that make up the consumer's state at one moment, even
// while it runs. To restore it, publish their subjects and payloads in order,
// without headers, to an empty stream with the same settings. Their sequences
// need not be kept, but the offsets of the events must be.
//
// Copy the events afterwards, so that the state is never ahead of them.
func (c *Consumer) Export(ctx context.Context) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return c.journal.Messages(ctx)
}

// Furthest returns the highest offset that any consumer has read. It works
// without the event stream, so it can tell where a new one must start.
func Furthest(ctx context.Context, js jetstream.JetStream) (offset uint64, err error) {
	names, err := journal.Names(ctx, js)
	if err != nil {
		return 0, err
	}
	for _, name := range names {
		j, err := journal.Open(ctx, js, name)
		if errors.Is(err, journal.ErrMissing) { // removed just now
			continue
		}
		var s state
		if err == nil {
			s, _, err = (&Consumer{journal: j}).glance(ctx)
		}
		if err != nil {
			return 0, fmt.Errorf("consumer %s: %w", name, err)
		}
		offset = max(offset, s.Position)
	}
	return offset, nil
}

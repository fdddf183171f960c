package consumers

import (
	"context"
	"iter"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers/internal/journal"
)

// StreamPrefix and a consumer's name make the name of the JetStream stream
// that holds its state.
const StreamPrefix = journal.StreamPrefix

// Export yields messages that make up the consumer's state at one moment, even
// while it runs. To restore it, publish their subjects and payloads in order,
// without headers, to an empty stream with the same settings. Their sequences
// need not be kept, but the offsets of the events must be.
//
// Copy the events afterwards, so that the state is never ahead of them.
func (c *Consumer) Export(ctx context.Context) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return c.journal.Messages(ctx)
}

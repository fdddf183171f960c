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
// Copy the events afterwards, so that the state is never ahead of them. If the
// state is damaged, it yields what is left of it and then [ErrDamaged].
func (c *Consumer) Export(ctx context.Context) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		errStopped := errors.New("the caller has stopped")
		_, err := c.readChecked(ctx, leaderOnly, func(j *journal.Journal) (*journal.State, error) {
			// What is yielded cannot be taken back, so a whole replica must lead first.
			if j.Replicas() > 1 {
				if err := Verify(ctx, c.store, c.name); err != nil && !errors.Is(err, ErrDamaged) {
					return nil, err
				}
			}
			return j.Check(ctx, func(msg *jetstream.RawStreamMsg) error {
				if !yield(msg, nil) {
					return errStopped
				}
				return nil
			})
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}

// Furthest returns the highest offset that any consumer has read. It works
// without the event stream, so it can tell where a new one must start. It passes
// over a consumer whose last entry cannot be read.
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
		var s summary
		if err == nil {
			s, _, err = lastSummary(ctx, j)
		}
		if err != nil && !errors.Is(err, ErrDamaged) {
			return 0, fmt.Errorf("consumer %s: %w", name, err)
		}
		offset = max(offset, s.furthest())
	}
	return offset, nil
}

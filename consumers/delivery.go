package consumers

import (
	"context"
	"fmt"

	"github.com/bridge/bridge/event"
)

// Handler does a consumer's work for one event. Returning nil completes the
// event. Any other error, or a panic, is retried with backoff while the event's
// resource waits; see [Permanent], [Snooze] and [RetryAfter] for other choices.
//
// It is called for several resources at once, never for two events of one
// resource. It must return soon after ctx ends, which happens on a timeout, at
// the end of a shutdown's grace period, and when another copy takes over.
type Handler func(ctx context.Context, d *Delivery) error

// Delivery is one attempt at one event.
type Delivery struct {
	event.Event

	// Consumer and Mode are those of the consumer's [Config].
	Consumer string
	Mode     Mode
	// Attempt is 1 plus the number of earlier failures of this event.
	Attempt int
	// Stale marks an event that is older than one already handed over for its
	// resource. A [Latest] consumer sees it only in a replay.
	Stale bool
	// Replay marks an event that an operator asked to hand over again.
	Replay bool
	// Reapply marks a replay that should take effect even if the event already has.
	Reapply bool
	// ReplayID is unique to the operator's order, and the same on every attempt.
	// It is empty unless Replay is set.
	ReplayID string

	checkpoint []byte
	save       func(context.Context, []byte) error
}

// MaxCheckpoint is the most bytes that a checkpoint may have.
const MaxCheckpoint = 64 << 10

// Checkpoint returns what this or an earlier attempt at the event last saved,
// or nil.
func (d *Delivery) Checkpoint() []byte { return d.checkpoint }

// SaveCheckpoint returns once data is on disk. Later attempts at the event find
// it in [Delivery.Checkpoint], after a crash too.
func (d *Delivery) SaveCheckpoint(ctx context.Context, data []byte) error {
	if len(data) > MaxCheckpoint {
		return fmt.Errorf("save checkpoint: %d bytes is over the limit of %d", len(data), MaxCheckpoint)
	}
	data = append([]byte(nil), data...)
	if d.save != nil {
		if err := d.save(ctx, data); err != nil {
			return fmt.Errorf("save checkpoint: %w", err)
		}
	}
	d.checkpoint = data
	return nil
}

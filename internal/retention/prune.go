package retention

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/remoteguard"
	"github.com/bridge/bridge/stream"
)

const (
	// purgeTime lets NATS remove millions of events in one request.
	purgeTime = 10 * time.Minute
	// The copies of one slice take a share of the room. NATS needs the rest to
	// rewrite the block in which the slice ends.
	sliceShare = 4
	// assumedRoom stands in on a server whose disk cannot be seen.
	assumedRoom = 128 << 20
	// ledgerRoom is left in any case, for the record that precedes a purge.
	ledgerRoom = 128 << 10
	// sliceTries lets a slice outlast a server that fills its disk and restarts.
	sliceTries = 3
)

var errNoRoom = errors.New("the disk has no room to copy the oldest event, which a dead letter needs")

// Prune removes the events that [Survey] finds, and returns which they were, also
// after an error. Dead letters keep a copy of theirs, so it works in slices: each
// copies what fits on the disk, and frees the room for the next.
func Prune(ctx context.Context, store *stream.Store, policy Policy) (Plan, error) {
	plan, err := Survey(ctx, store, policy)
	if err != nil || plan.Count() == 0 {
		plan.hold(plan.First, "%s", plan.Reason)
		return plan, err
	}
	p := pruner{store: store, conn: store.JetStream().Conn(), consumers: policy.Consumers, plan: plan, reached: plan.First}
	if p.guarded = remoteguard.Guarded(p.conn); p.guarded {
		defer remoteguard.Return(ctx, p.conn)
	}
	for failures := 0; p.reached < p.plan.Below; {
		if err = p.slice(ctx); err == nil {
			failures = 0
		} else if failures++; !p.guarded || failures == sliceTries || errors.Is(err, errNoRoom) || ctx.Err() != nil {
			p.plan.hold(p.reached, "pruning failed")
			return p.plan, err
		}
	}
	return p.plan, nil
}

// pruner carries out a plan, and has removed the events below reached.
type pruner struct {
	store     *stream.Store
	conn      *nats.Conn
	guarded   bool
	consumers []string
	plan      Plan
	reached   uint64
}

func (p *pruner) slice(ctx context.Context) (err error) {
	room := int64(assumedRoom)
	if p.guarded {
		if room, err = remoteguard.Borrow(ctx, p.conn); err != nil {
			return err
		}
	}
	ctx, cancel := whileConnected(ctx, p.conn)
	defer cancel()
	// Time has passed since the survey, and NATS may have restarted.
	rest := Plan{First: p.reached, Below: p.plan.Below}
	if err := rest.holdNeeded(ctx, p.store, p.consumers); err != nil {
		return err
	}
	if p.plan.hold(rest.Below, "%s", rest.Reason); p.plan.Below == p.reached {
		return nil
	}
	below, err := p.release(ctx, room)
	if err != nil || below <= p.reached {
		return err
	}
	if err := purge(ctx, p.store, below); err != nil {
		return fmt.Errorf("remove the events below offset %d: %w", below, err)
	}
	p.reached = below
	return nil
}

// release copies the dead letters of the next slice, and returns where it ends.
func (p *pruner) release(ctx context.Context, room int64) (below uint64, err error) {
	for _, budget := range []int64{room / sliceShare, room - ledgerRoom} {
		below, full, err := consumers.ReleaseWithin(ctx, p.store, p.plan.Below, budget)
		if err == nil && !full {
			p.plan.hold(max(below, p.reached), "a consumer has gone back to it")
		}
		if err != nil || !full || below > p.reached {
			return below, err
		}
	}
	return 0, fmt.Errorf("%w: %s is free; free more, or drop that dead letter with `bridge dead drop`", errNoRoom, humanize.IBytes(uint64(room)))
}

func purge(ctx context.Context, store *stream.Store, below uint64) error {
	events, err := store.JetStream().Stream(ctx, store.Names().Stream(stream.Name))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, purgeTime)
	defer cancel()
	return events.Purge(ctx, jetstream.WithPurgeSequence(below))
}

// whileConnected returns a context that ends with the connection, since a
// request that was under way then is never answered.
func whileConnected(ctx context.Context, conn *nats.Conn) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	lost := conn.StatusChanged(nats.RECONNECTING, nats.CLOSED)
	go func() {
		defer conn.RemoveStatusListener(lost)
		select {
		case <-lost:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

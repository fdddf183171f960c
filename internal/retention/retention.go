// Package retention removes old events, and only those that nothing still
// needs: every consumer has finished them, and they are outside the dedup window.
//
// It removes from the start of the stream, so what is left has no holes. Any
// number of processes may prune one store at once.
package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/xhit/go-str2duration/v2"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/stream"
)

// Policy says which events may go once every consumer has finished them. A
// zero field sets no bound.
type Policy struct {
	// MaxAge keeps the events that are younger, by the server's clock.
	MaxAge time.Duration
	// Before keeps the events that were stored at this time or later.
	Before time.Time
	// Below keeps the events from this offset on.
	Below uint64
	// Consumers are the configured ones. One that has never started needs every event.
	Consumers []string
}

// Plan is the events that a policy removes: the offsets from First up to, but
// without, Below.
type Plan struct {
	First, Below uint64
	// Left is the number of events that stay, and Reason says what keeps the
	// oldest of them, as in "consumer x has not finished it".
	Left   uint64
	Reason string
	// gaps are the offsets that hold no event: skipped, deleted or lost.
	gaps offsets.Set
}

// Count returns the number of events to remove.
func (p Plan) Count() uint64 { return p.eventsBetween(p.First, p.Below) }

func (p Plan) eventsBetween(first, below uint64) uint64 {
	return offsets.Between(first, max(below, 1)-1).Without(p.gaps).Count()
}

// hold keeps the events from offset on, if that is more than is kept so far.
func (p *Plan) hold(offset uint64, format string, args ...any) {
	if offset = max(offset, p.First); offset < p.Below {
		p.Left += p.eventsBetween(offset, p.Below)
		p.Below, p.Reason = offset, fmt.Sprintf(format, args...)
	}
}

// Survey returns what [Prune] would remove now. It changes nothing.
func Survey(ctx context.Context, store *stream.Store, policy Policy) (Plan, error) {
	info, err := store.Info(ctx)
	if err != nil {
		return Plan{}, err
	}
	state, err := store.Ledger().Read(ctx)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{First: max(info.State.FirstSeq, 1), Below: info.State.LastSeq + 1, gaps: state.Events.Removed.Union(state.Events.Missing)}
	if policy.Below != 0 {
		plan.hold(policy.Below, "it was not chosen")
	}
	if err := plan.holdYoung(ctx, store, info, policy); err != nil || plan.Count() == 0 {
		return plan, err
	}
	err = plan.holdNeeded(ctx, store, policy.Consumers)
	return plan, err
}

// holdNeeded keeps the events that a consumer or a backup may still read.
func (p *Plan) holdNeeded(ctx context.Context, store *stream.Store, configured []string) error {
	if err := p.holdUnfinished(ctx, store, configured); err != nil {
		return err
	}
	switch running, err := Backup.ask(ctx, store.JetStream()); {
	case err != nil:
		p.hold(p.First, "a backup may be under way (%v)", err)
	case running:
		p.hold(p.First, "a backup is being taken")
	}
	return ctx.Err()
}

func (p *Plan) holdYoung(ctx context.Context, store *stream.Store, info *jetstream.StreamInfo, policy Policy) error {
	// NATS forgets at its next start the identity of an event that is removed.
	window := info.Config.Duplicates
	cutoff, reason := info.TimeStamp.Add(-window), "it is inside the dedup window of "+str2duration.String(window)
	if policy.MaxAge > window {
		cutoff, reason = info.TimeStamp.Add(-policy.MaxAge), "it is younger than stream.max_age of "+str2duration.String(policy.MaxAge)
	}
	if !policy.Before.IsZero() && policy.Before.Before(cutoff) {
		cutoff, reason = policy.Before, "it was not stored before "+policy.Before.UTC().Format(time.RFC3339)
	}
	if !info.State.FirstTime.Before(cutoff) {
		p.hold(p.First, "%s", reason)
		return nil
	}
	events, err := store.JetStream().Stream(ctx, store.Names().Stream(stream.Name))
	if err != nil {
		return err
	}
	// Only the leader answers these, whereas a replica that is behind may serve a scan.
	var failure error
	old := sort.Search(int(p.Below-p.First), func(i int) bool {
		msg, err := events.GetMsg(ctx, p.First+uint64(i), jetstream.WithGetMsgSubject(">"))
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			failure = fmt.Errorf("find the oldest event to keep: %w", err)
		}
		return err != nil || !msg.Time.Before(cutoff)
	})
	p.hold(p.First+uint64(old), "%s", reason)
	return failure
}

func (p *Plan) holdUnfinished(ctx context.Context, store *stream.Store, configured []string) error {
	started, err := consumerNames(ctx, store)
	if err != nil {
		return err
	}
	for _, name := range configured {
		if !slices.Contains(started, name) {
			p.hold(p.First, "consumer %s has not started yet", name)
		}
	}
	below, slowest, err := consumers.Finished(ctx, store)
	if err != nil {
		return err
	}
	p.hold(below, "consumer %s has not finished it", slowest)
	lost, err := consumers.AwaitingRepair(ctx, store)
	if err != nil {
		return err
	}
	p.hold(lost, "a consumer has missed the lost event before it; run `bridge store repair`, with --accept if it is gone for good")
	durables, err := Durables(ctx, store)
	for _, d := range durables {
		if d.behind {
			p.hold(d.Finished+1, "the NATS consumer %s has not acknowledged it", d.Config.Durable)
		}
	}
	return err
}

package consumers

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/stream"
)

// Replay chooses stored events to hand over again. A zero field selects all.
//
// It takes only events that the consumer selects and has read. It leaves out
// those that the consumer's mode drops, so that a [Latest] consumer ends at the
// newest state again, unless ID, or From and To, name one event.
type Replay struct {
	// Since is the earliest time received, and Until the first that is too late.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// From and To are the lowest and the highest offset.
	From         uint64      `json:"from,omitempty"`
	To           uint64      `json:"to,omitempty"`
	Sources      []string    `json:"sources,omitempty"`
	ID           string      `json:"id,omitempty"`
	ResourceType string      `json:"resource_type,omitempty"`
	ResourceID   string      `json:"resource_id,omitempty"`
	Types        event.Types `json:"types,omitempty"`
	// Reapply makes the SQL inbox apply events that it has applied before.
	Reapply bool `json:"reapply,omitempty"`
}

func (r Replay) filter(s selection) stream.Filter {
	if len(r.Sources) == 0 {
		r.Sources = s.Sources
	}
	return stream.Filter{
		Sources: r.Sources, Types: r.Types, ID: r.ID, ResourceType: r.ResourceType, ResourceID: r.ResourceID,
		Since: r.Since, Until: r.Until, From: r.From, To: r.To,
	}
}

// ReplayPlan is a replay that is counted and not yet started.
type ReplayPlan struct {
	// Replay has its To fixed, so that events that arrive later are left out.
	Replay
	// Count is the number of events that it hands over.
	Count uint64
	// Skipped is the number that match but are dropped as stale or as repeats.
	Skipped uint64
}

// PlanReplay counts the events of a replay, by reading them. It changes nothing.
func (c *Consumer) PlanReplay(ctx context.Context, r Replay) (ReplayPlan, error) {
	s, err := c.read(ctx, append(identityTable.Shards(), dropTable.Shards()...)...)
	if err != nil {
		return ReplayPlan{}, err
	}
	if r.To == 0 || r.To > s.Position {
		r.To = s.Position
	}
	plan := ReplayPlan{Replay: r}
	if r.To == 0 {
		return plan, nil
	}
	for ev, err := range c.store.Events(ctx, r.filter(s.selection)) {
		switch {
		case unreadable(ev, err):
		case err != nil:
			return ReplayPlan{}, err
		case s.replays(r, &ev):
			plan.Count++
		case s.selects(&ev):
			plan.Skipped++
		}
	}
	return plan, nil
}

// Replay starts a planned replay. Its events go to the back of their resources'
// queues, in stream order, and it carries on after a crash.
func (c *Consumer) Replay(ctx context.Context, plan ReplayPlan) error {
	if plan.Count == 0 {
		return nil
	}
	if plan.To == 0 {
		return errors.New("the replay's plan does not come from PlanReplay")
	}
	o := order{Verb: verbReplay, Count: plan.Count, ID: rand.Text(), Replay: plan.Replay}
	return c.give(ctx, func() (order, error) { return o, nil })
}

package consumers

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
)

// Fate is what a consumer did with an event.
type Fate string

const (
	// Applied is an event whose handler succeeded.
	Applied Fate = "applied"
	// Waiting is an event that is unread, queued, snoozed or being handled.
	Waiting Fate = "waiting"
	// Retrying is an event that has failed and will be tried again.
	Retrying Fate = "retrying"
	// Dead is a dead letter.
	Dead Fate = "dead"
	// NotSelected is an event outside the consumer's sources and types, or one
	// that was pruned before the consumer could read it.
	NotSelected Fate = "not_selected"
	// Unknown is any event of a consumer whose state is damaged.
	Unknown Fate = "unknown"

	// Stale is an event that was dropped because a newer one came first.
	Stale Fate = "stale"
	// Repeat is an event that was dropped because its sequence was already applied.
	Repeat Fate = "repeat"
	// Duplicate is an identity that came back after the dedup window.
	Duplicate Fate = "duplicate"
	// Conflict is a [Duplicate] with another body. It is also in the quarantine.
	Conflict Fate = "conflict"
	// Discarded is a dead letter that an operator dropped.
	Discarded Fate = "discarded"
)

// dropCodes has each fate of a dropped event at the index that is stored for it.
var dropCodes = []Fate{"", Stale, Repeat, Duplicate, Conflict, Discarded}

func (f Fate) code() byte { return byte(slices.Index(dropCodes, f)) }

// dropped returns why the event at an offset was dropped, or "".
func (s *state) dropped(offset uint64) Fate {
	row := fields(s.tables.Get(dropTable, offsetKey(offset, 0)))
	return dropCodes[row.number()%uint64(len(dropCodes))]
}

// Outcome is what a consumer did with an event, so far.
type Outcome struct {
	Fate Fate
	// Attempts and Error are the failures and the last error of an event that
	// is [Retrying] or [Dead]. Error also says why a fate is [Unknown].
	Attempts int
	Error    string
	// NextAttempt is when an event that is retrying or snoozed is due, or zero.
	NextAttempt time.Time
}

// Outcome returns what the consumer did with a stored event.
func (c *Consumer) Outcome(ctx context.Context, ev event.Event) (Outcome, error) {
	outcomes, err := c.Outcomes(ctx, []event.Event{ev})
	if err != nil {
		return Outcome{}, err
	}
	return outcomes[0], nil
}

// Outcomes is [Consumer.Outcome] for many events, mostly in one read.
func (c *Consumer) Outcomes(ctx context.Context, events []event.Event) ([]Outcome, error) {
	s, identified, err := c.readFor(ctx, events)
	if errors.Is(err, ErrDamaged) {
		return slices.Repeat([]Outcome{{Fate: Unknown, Error: err.Error()}}, len(events)), nil
	}
	if err != nil {
		return nil, err
	}
	first := map[uint64]task{}
	for _, ev := range events {
		first[ev.Offset] = task{}
	}
	for key, value := range s.tables.All(taskTable) {
		t, _ := readTask(key, value)
		if other, asked := first[t.offset]; asked && (other.ticket == 0 || t.ticket < other.ticket) {
			first[t.offset] = t
		}
	}
	outcomes := make([]Outcome, len(events))
	for i := range events {
		outcomes[i] = s.outcome(&events[i], first[events[i].Offset])
		if outcomes[i].Fate == NotSelected && !identified && s.selects(&events[i]) {
			outcomes[i].Fate = Applied
		}
	}
	return outcomes, nil
}

// readFor returns the state that concerns some events, and whether it has their
// identities. Those are most of a journal, and an event that was read, is selected
// and has no other row was applied. So they are needed only for an event that is
// pruned, or that was read under another selection and not under this one.
func (c *Consumer) readFor(ctx context.Context, events []event.Event) (s state, identified bool, err error) {
	var shards, identities []journal.Shard
	for i := range events {
		key := offsetKey(events[i].Offset, 0)
		shards = append(shards, taskTable.Shard(key), letterTable.Shard(key), dropTable.Shard(key))
		identities = append(identities, identityTable.Shard(identityKey(&events[i])))
	}
	if s, err = c.read(ctx, slices.Compact(slices.Sorted(slices.Values(shards)))...); err != nil {
		return s, false, err
	}
	info, err := c.store.Info(ctx)
	if err != nil || !slices.ContainsFunc(events, func(ev event.Event) bool {
		return ev.Offset < info.State.FirstSeq || ev.Offset <= s.FormerPosition && (ev.Offset > s.Position || !s.selects(&ev))
	}) {
		return s, false, err
	}
	s, err = c.read(ctx, slices.Compact(slices.Sorted(slices.Values(append(shards, identities...))))...)
	return s, true, err
}

// outcome is given the event's first task, which is zero if it has none.
func (s *state) outcome(ev *event.Event, t task) Outcome {
	if past := t.past(); past.failures > 0 {
		return Outcome{Fate: Retrying, Attempts: past.failures, Error: past.lastError, NextAttempt: past.due}
	} else if t.ticket != 0 {
		return Outcome{Fate: Waiting, NextAttempt: past.due}
	}
	switch l, fate := s.letter(ev.Offset); {
	case fate == Dead:
		return Outcome{Fate: Dead, Attempts: l.failures, Error: l.lastError}
	case fate != "" || s.dropped(ev.Offset) != "":
		return Outcome{Fate: cmp.Or(fate, s.dropped(ev.Offset))}
	case readIdentity(s.tables.Get(identityTable, identityKey(ev))).offset == ev.Offset:
		return Outcome{Fate: Applied}
	case ev.Offset > s.Position && s.selects(ev):
		return Outcome{Fate: Waiting}
	default:
		return Outcome{Fate: NotSelected}
	}
}

// Drop is an event that a consumer finished without applying it.
type Drop struct {
	Offset uint64
	// Fate is [Stale], [Repeat], [Duplicate], [Conflict] or [Discarded].
	Fate Fate
}

// Drops returns all events that the consumer dropped, oldest first.
func (c *Consumer) Drops(ctx context.Context) ([]Drop, error) {
	s, err := c.read(ctx, dropTable.Shards()...)
	if err != nil {
		return nil, err
	}
	offsets := s.offsets(dropTable)
	drops := make([]Drop, len(offsets))
	for i, offset := range offsets {
		drops[i] = Drop{offset, s.dropped(offset)}
	}
	return drops, nil
}

// ResourceState is what a consumer knows of a resource whose events have sequences.
type ResourceState struct {
	event.Resource
	// Applied is the highest sequence whose handler succeeded, if any has, and
	// Offset is that event's.
	Applied event.Sequence
	Offset  uint64
	// Handed is the highest sequence that was handed over.
	Handed event.Sequence
}

// States returns the state of the resources with the given id, or of all if it
// is empty, with the least recently applied first.
func (c *Consumer) States(ctx context.Context, resourceID string) ([]ResourceState, error) {
	shards := append(resourceTable.Shards(), nameTable.Shards()...)
	if resourceID != "" {
		key := resourceKey(event.Resource{ID: resourceID})
		shards = []journal.Shard{resourceTable.Shard(key), nameTable.Shard(key)}
	}
	s, err := c.read(ctx, shards...)
	if err != nil {
		return nil, err
	}
	var states []ResourceState
	for key, name := range s.tables.All(nameTable) {
		if resource := readResource(name); resourceID == "" || resource.ID == resourceID {
			row := readResourceState(s.tables.Get(resourceTable, key))
			states = append(states, ResourceState{Resource: resource, Applied: row.applied, Offset: row.offset, Handed: row.handed.Last})
		}
	}
	slices.SortFunc(states, func(a, b ResourceState) int {
		if a.Offset != b.Offset {
			return cmp.Compare(a.Offset, b.Offset)
		}
		return cmp.Compare(a.ID, b.ID)
	})
	return states, nil
}

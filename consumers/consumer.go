package consumers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/stream"
)

// Consumer is an operator's handle on a consumer. It works from any process,
// whether or not the consumer is running, and is safe for concurrent use.
//
// What it changes is stored as an order. A running consumer has obeyed when the
// call returns; a stopped one obeys when it starts.
type Consumer struct {
	store   *stream.Store
	journal *journal.Journal
	name    string
}

// Open returns the consumer of that name, or [ErrNotFound] if it has never run.
func Open(ctx context.Context, store *stream.Store, name string) (*Consumer, error) {
	j, err := (*journal.Journal)(nil), journal.ErrMissing
	if validName.MatchString(name) {
		j, err = journal.Open(ctx, store.JetStream(), name)
	}
	if errors.Is(err, journal.ErrMissing) {
		return nil, fmt.Errorf("consumer %q: %w", name, ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	return &Consumer{store: store, journal: j, name: name}, nil
}

// All returns every consumer of the store, by name.
func All(ctx context.Context, store *stream.Store) ([]*Consumer, error) {
	names, err := journal.Names(ctx, store.JetStream())
	if err != nil {
		return nil, err
	}
	var all []*Consumer
	for _, name := range names {
		switch c, err := Open(ctx, store, name); {
		case err == nil:
			all = append(all, c)
		case !errors.Is(err, ErrNotFound):
			return nil, err
		}
	}
	return all, nil
}

// Name returns the consumer's name.
func (c *Consumer) Name() string { return c.name }

// Pause stops the consumer from starting handlers until [Consumer.Resume],
// across restarts too. Those that are running finish.
func (c *Consumer) Pause(ctx context.Context) error {
	return c.give(ctx, func() (order, error) { return order{Verb: verbPause}, nil })
}

// Resume undoes [Consumer.Pause].
func (c *Consumer) Resume(ctx context.Context) error {
	return c.give(ctx, func() (order, error) { return order{Verb: verbResume}, nil })
}

// Remove deletes the consumer's position, ordering state and dead letters. If
// it is run again it starts at the first stored event. Since a running copy
// would do just that, Remove refuses with [ErrRunning].
func (c *Consumer) Remove(ctx context.Context) error {
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	if status.Running {
		return fmt.Errorf("consumer %s %w in %s; stop it there first, or it would start again from the first event", c.name, ErrRunning, status.Holder)
	}
	if err := deleteDurable(ctx, c.store, c.name); err != nil {
		return fmt.Errorf("delete durable %s: %w", c.name, err)
	}
	return c.journal.Delete(ctx)
}

// give stores the order that plan returns, unless its verb is empty. It plans
// again if another operator got in between.
func (c *Consumer) give(ctx context.Context, plan func() (order, error)) error {
	for added := false; !added; {
		stored, mark, err := c.journal.LastOrder(ctx)
		if err != nil {
			return err
		}
		last, err := decode[order](stored)
		if err != nil {
			return err
		}
		o, err := plan()
		if err != nil || o.Verb == "" {
			return err
		}
		o.Number = last.Number + 1
		data, err := json.Marshal(o)
		if err == nil {
			added, err = c.journal.AddOrder(ctx, data, mark)
		}
		if err != nil {
			return fmt.Errorf("store order: %w", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// Without an answer no copy is at work, or it finds the order at its next commit.
	_, _ = c.store.JetStream().Conn().RequestWithContext(ctx, wakeSubject(c.store, c.name), nil)
	return nil
}

// read returns the consumer's state with the rows of the given shards.
func (c *Consumer) read(ctx context.Context, shards ...journal.Shard) (state, error) {
	stored, err := c.journal.Read(ctx, shards...)
	if err != nil {
		return state{}, err
	}
	return decodeState(stored)
}

package consumers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/stream"
)

// Consumer is an operator's handle on a consumer. It works from any process,
// whether or not the consumer is running, and is safe for concurrent use.
//
// What it changes is stored as an order. A running consumer has obeyed when the
// call returns; a stopped one obeys when it starts.
type Consumer struct {
	store *stream.Store
	name  string
	// journal is nil if there was none when the consumer was opened.
	journal *journal.Journal
}

// Open returns the consumer of that name, or [ErrNotFound] if it has never run.
// It also returns one whose state is gone.
func Open(ctx context.Context, store *stream.Store, name string) (*Consumer, error) {
	notFound := fmt.Errorf("consumer %q: %w", name, ErrNotFound)
	if !validName.MatchString(name) {
		return nil, notFound
	}
	j, err := journal.Open(ctx, store.JetStream(), name)
	if errors.Is(err, journal.ErrMissing) {
		var recorded *ledger.State
		if recorded, err = store.Ledger().Read(ctx); err == nil && checkNeverRan(recorded, name) == nil && recorded.Problems[name] == "" {
			return nil, notFound
		}
	}
	if err != nil {
		return nil, err
	}
	return &Consumer{store: store, journal: j, name: name}, nil
}

// openJournal returns the consumer's journal, or [journal.ErrMissing].
func (c *Consumer) openJournal(ctx context.Context) (*journal.Journal, error) {
	if c.journal != nil {
		return c.journal, nil
	}
	return journal.Open(ctx, c.store.JetStream(), c.name)
}

// All returns every consumer of the store, by name.
func All(ctx context.Context, store *stream.Store) ([]*Consumer, error) {
	names, err := Names(ctx, store)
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
	// In the other order, a crash in between would leave a consumer whose state is gone.
	if err := c.store.Ledger().Forget(ctx, c.name); err != nil {
		return err
	}
	j, err := journal.Open(ctx, c.store.JetStream(), c.name)
	if errors.Is(err, journal.ErrMissing) {
		return nil
	}
	if err != nil {
		return err
	}
	return j.Delete(ctx)
}

// give stores the order that plan returns, unless its verb is empty. It plans
// again if another operator got in between.
func (c *Consumer) give(ctx context.Context, plan func() (order, error)) error {
	j, err := c.openJournal(ctx)
	if errors.Is(err, journal.ErrMissing) {
		return fmt.Errorf("consumer %s has no state to change; `bridge consumers list` says why", c.name)
	}
	if err == nil {
		// An order must not be given the number of one that was lost.
		_, _, err = glance(ctx, j)
	}
	if err != nil {
		return c.explain(ctx, err)
	}
	for added := false; !added; {
		stored, mark, err := j.LastOrder(ctx)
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
			added, err = j.AddOrder(ctx, data, mark)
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
	return c.readChecked(ctx, unlessKnown, func(j *journal.Journal) (*journal.State, error) { return j.Read(ctx, shards...) })
}

// load returns all of the state that a running consumer holds, and a writer that
// can add to it. The consumer must have a journal.
func (c *Consumer) load(ctx context.Context, search replicaSearch) (s state, writer *journal.Writer, err error) {
	s, err = c.readChecked(ctx, search, func(j *journal.Journal) (stored *journal.State, err error) {
		stored, writer, err = j.Load(ctx, nameTable)
		return stored, err
	})
	return s, writer, err
}

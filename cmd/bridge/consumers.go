package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/internal/storage"
)

type consumersCmd struct {
	List   consumersListCmd   `cmd:"" default:"withargs" help:"Show each consumer's lag and failures."`
	Pause  consumersPauseCmd  `cmd:"" help:"Stop handing events to a consumer, until it is resumed."`
	Resume consumersResumeCmd `cmd:"" help:"Let a paused consumer carry on."`
	Remove consumersRemoveCmd `cmd:"" help:"Delete a stopped consumer's position, ordering state and dead letters."`
}

type consumersListCmd struct{ format }

var consumerListing = listing[consumers.Status, ops.ConsumerRecord]{
	columns: []string{"NAME", "STATUS", "MODE", "LAG", "OLDEST", "RETRYING", "DEAD", "HANDLED", "FAILED", "STALE", "REPEATS", "WHERE"},
	row: func(s consumers.Status) []string {
		oldest, where := "", s.Holder
		if !s.OldestWaiting.IsZero() {
			oldest = time.Since(s.OldestWaiting).Round(time.Second).String()
		}
		if len(s.Standbys) > 0 {
			where += fmt.Sprintf(" (+%d standing by)", len(s.Standbys))
		}
		return []string{
			s.Name, s.Activity(), string(s.Mode), number(s.Lag), oldest, number(s.Retrying), number(s.Dead),
			number(s.Handled), number(s.Failed), number(s.Stale), number(s.Repeats), where,
		}
	},
	record: ops.NewConsumerRecord,
}

func (c *consumersListCmd) Run(ctx context.Context, env *env) error {
	return env.withStore(ctx, func(store *storage.Storage, out io.Writer) error {
		list, err := consumers.List(ctx, store.Store)
		if err != nil {
			return err
		}
		if err := consumerListing.print(out, c.format, each(list)); err != nil || c.JSON {
			return err
		}
		for _, s := range list {
			if s.Problem != "" {
				fmt.Fprintf(out, "\n%s is blocked: %s\n", s.Name, printable(s.Problem))
			}
			if s.Missed > 0 {
				fmt.Fprintf(out, "\n%s may have missed %s that the store has lost; run `bridge store check`\n", s.Name, counted(s.Missed, "event"))
			}
		}
		return nil
	})
}

type consumerName struct {
	Consumer string `arg:"" help:"The consumer's name."`
}

// act does one thing to the named consumer and says so.
func (c consumerName) act(ctx context.Context, env *env, done string, do func(*consumers.Consumer, context.Context) error) error {
	return env.withConsumer(ctx, c.Consumer, func(consumer *consumers.Consumer, out io.Writer) error {
		if err := do(consumer, ctx); err != nil {
			return err
		}
		fmt.Fprintln(out, done, c.Consumer)
		return nil
	})
}

type consumersPauseCmd struct{ consumerName }

func (c *consumersPauseCmd) Run(ctx context.Context, env *env) error {
	return c.act(ctx, env, "paused", (*consumers.Consumer).Pause)
}

type consumersResumeCmd struct{ consumerName }

func (c *consumersResumeCmd) Run(ctx context.Context, env *env) error {
	return c.act(ctx, env, "resumed", (*consumers.Consumer).Resume)
}

type consumersRemoveCmd struct {
	consumerName
	Yes bool `short:"y" help:"Do not ask on a terminal."`
}

func (c *consumersRemoveCmd) Run(ctx context.Context, env *env) error {
	question := fmt.Sprintf("Remove %s and its dead letters? If it runs again, it gets every stored event again.", printable(c.Consumer))
	if err := env.confirm(ctx, c.Yes || !isTerminal(env.in), question); err != nil {
		return err
	}
	return c.act(ctx, env, "removed", (*consumers.Consumer).Remove)
}

// withConsumer runs use on the consumer of that name.
func (e *env) withConsumer(ctx context.Context, name string, use func(*consumers.Consumer, io.Writer) error) error {
	return e.withStore(ctx, func(store *storage.Storage, out io.Writer) error {
		consumer, err := openConsumer(ctx, store, name)
		if err != nil {
			return err
		}
		return use(consumer, out)
	})
}

// chooseConsumers returns the consumer of that name, or all if it is empty.
func chooseConsumers(ctx context.Context, store *storage.Storage, name string) ([]*consumers.Consumer, error) {
	if name == "" {
		return consumers.All(ctx, store.Store)
	}
	consumer, err := openConsumer(ctx, store, name)
	return []*consumers.Consumer{consumer}, err
}

func openConsumer(ctx context.Context, store *storage.Storage, name string) (*consumers.Consumer, error) {
	consumer, err := consumers.Open(ctx, store.Store, name)
	if !errors.Is(err, consumers.ErrNotFound) {
		return consumer, err
	}
	all, _ := consumers.All(ctx, store.Store) // only for the hint
	if len(all) == 0 {
		return nil, fmt.Errorf("%w; no consumer has run on this store yet", err)
	}
	names := make([]string, len(all))
	for i, c := range all {
		names[i] = c.Name()
	}
	return nil, fmt.Errorf("%w; this store has %s", err, strings.Join(names, ", "))
}

// noteIfIdle says when an order has to wait before it has an effect.
func noteIfIdle(ctx context.Context, consumer *consumers.Consumer, out io.Writer) error {
	status, err := consumer.Status(ctx)
	if err == nil && (status.Activity() != "running") {
		fmt.Fprintf(out, "%s is %s; this happens when it runs again\n", status.Name, status.Activity())
	}
	return err
}

// counted returns "1 event" or "2 events".
func counted(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/internal/storage"
)

type deadCmd struct {
	List  deadListCmd  `cmd:"" default:"withargs" help:"List the events that consumers gave up."`
	Retry deadRetryCmd `cmd:"" help:"Hand dead letters over again, with fresh attempts."`
	Drop  deadDropCmd  `cmd:"" help:"Give dead letters up for good."`
}

type deadListCmd struct {
	Consumer string `placeholder:"NAME" help:"Only this consumer's."`
	format
}

var deadListing = listing[consumers.DeadLetter, ops.DeadRecord]{
	columns: []string{"OFFSET", "DIED", "CONSUMER", "TYPE", "RESOURCE", "ID", "ATTEMPTS", "ERROR"},
	row: func(d consumers.DeadLetter) []string {
		return []string{number(d.Offset), timestamp(d.DiedAt), d.Consumer, d.Type, resourceName(d.Event), d.ID, number(d.Attempts), d.Error}
	},
	record: ops.NewDeadRecord,
}

func (c *deadListCmd) Run(ctx context.Context, env *env) error {
	return env.withStore(ctx, func(store *storage.Storage, out io.Writer) error {
		chosen, err := chooseConsumers(ctx, store, c.Consumer)
		if err != nil {
			return err
		}
		return deadListing.print(out, c.format, ops.DeadLetters(ctx, chosen))
	})
}

// deadChoice names the dead letters that a command acts on.
type deadChoice struct {
	Letters  []string `arg:"" optional:"" name:"letter" help:"Offsets or event ids, as the list shows them."`
	Consumer string   `required:"" placeholder:"NAME" help:"The consumer that gave them up."`
	All      bool     `help:"Every dead letter of the consumer."`
}

// Validate is called by the parser.
func (c deadChoice) Validate() error {
	if c.All == (len(c.Letters) > 0) {
		return errors.New("give either offsets from `bridge dead list`, or --all")
	}
	return nil
}

// act applies all or one, as chosen. A letter that is missing does not stop the others.
func (c deadChoice) act(ctx context.Context, consumer *consumers.Consumer, out io.Writer, done string,
	all func(context.Context) (uint64, error), one func(context.Context, uint64) error,
) error {
	if c.All {
		count, err := all(ctx)
		if err == nil {
			fmt.Fprintln(out, done, counted(count, "dead letter"))
		}
		return err
	}
	var problems []error
	for _, name := range c.Letters {
		offset, _ := strconv.ParseUint(name, 10, 64) // 0 is never found
		err := one(ctx, offset)
		if errors.Is(err, consumers.ErrNotFound) {
			if offset, err = deadOffset(ctx, consumer, name); err == nil {
				err = one(ctx, offset)
			}
		}
		if err == nil {
			fmt.Fprintln(out, done, offset)
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

// deadOffset returns the offset of the one dead letter whose event has an id.
func deadOffset(ctx context.Context, consumer *consumers.Consumer, id string) (offset uint64, _ error) {
	for letter, err := range consumer.DeadLetters(ctx, 0) {
		switch {
		case err != nil:
			return 0, err
		case letter.ID != id:
		case offset != 0:
			return 0, fmt.Errorf("the dead letters at offsets %d and %d both have the id %q; give an offset", offset, letter.Offset, id)
		default:
			offset = letter.Offset
		}
	}
	if offset == 0 {
		return 0, fmt.Errorf("%s has no dead letter with the offset or id %q", consumer.Name(), id)
	}
	return offset, nil
}

type deadRetryCmd struct{ deadChoice }

func (c *deadRetryCmd) Run(ctx context.Context, env *env) error {
	return env.withConsumer(ctx, c.Consumer, func(consumer *consumers.Consumer, out io.Writer) error {
		if err := c.act(ctx, consumer, out, "retrying", consumer.RetryAllDead, consumer.RetryDead); err != nil {
			return err
		}
		return noteIfIdle(ctx, consumer, out)
	})
}

type deadDropCmd struct {
	deadChoice
	Yes bool `short:"y" help:"With --all, do not ask on a terminal."`
}

func (c *deadDropCmd) Run(ctx context.Context, env *env) error {
	question := fmt.Sprintf("Drop every dead letter of %s?", printable(c.Consumer))
	if err := env.confirm(ctx, c.Yes || !c.All || !isTerminal(env.in), question); err != nil {
		return err
	}
	return env.withConsumer(ctx, c.Consumer, func(consumer *consumers.Consumer, out io.Writer) error {
		return c.act(ctx, consumer, out, "dropped", consumer.DropAllDead, consumer.DropDead)
	})
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/internal/storage"
	"github.com/bridge/bridge/stream"
)

type quarantineCmd struct {
	List    quarantineListCmd    `cmd:"" default:"withargs" help:"List quarantined requests."`
	Release quarantineReleaseCmd `cmd:"" help:"Run the checks again under today's config, and store what passes."`
	Drop    quarantineDropCmd    `cmd:"" help:"Delete quarantined requests."`
}

type quarantineFilter struct {
	Source string `placeholder:"NAME" help:"Only requests of this source."`
	Reason string `enum:",conflict,unknown_event,wrong_scope,malformed" default:"" placeholder:"REASON" help:"Only conflict, unknown_event, wrong_scope or malformed."`
}

func (f quarantineFilter) list(ctx context.Context, store *storage.Storage) iter.Seq2[event.Quarantined, error] {
	return store.QuarantineList(ctx, stream.QuarantineFilter{Source: f.Source, Reason: event.Reason(f.Reason)})
}

type quarantineListCmd struct {
	quarantineFilter
	format
}

var quarantineListing = listing[event.Quarantined, ops.QuarantineRecord]{
	columns: []string{"OFFSET", "RECEIVED", "SOURCE", "REASON", "ID", "DETAIL"},
	row: func(q event.Quarantined) []string {
		return []string{number(q.Offset), timestamp(q.ReceivedAt), q.Source, string(q.Reason), q.ID, q.Detail}
	},
	record: ops.NewQuarantineRecord,
}

func (c *quarantineListCmd) Run(ctx context.Context, env *env) error {
	return env.withStore(ctx, func(store *storage.Storage, out io.Writer) error {
		return quarantineListing.print(out, c.format, c.list(ctx, store))
	})
}

// quarantineChoice names the requests that a command acts on.
type quarantineChoice struct {
	Offsets []uint64 `arg:"" optional:"" name:"offset" help:"Offsets, as the list shows them."`
	All     bool     `help:"Every request, or every one that --source and --reason select."`
	quarantineFilter
}

// forEach acts on each chosen request. One that is missing or refused does not
// stop the others.
func (c quarantineChoice) forEach(ctx context.Context, store *storage.Storage, act func(event.Quarantined) error) error {
	if c.All == (len(c.Offsets) > 0) || (!c.All && c.quarantineFilter != quarantineFilter{}) {
		return errors.New("give either offsets from `bridge quarantine list`, or --all with any --source and --reason")
	}
	chosen := c.list(ctx, store)
	if !c.All {
		chosen = func(yield func(event.Quarantined, error) bool) {
			for _, offset := range c.Offsets {
				if !yield(store.Quarantined(ctx, offset)) {
					return
				}
			}
		}
	}
	var problems []error
	for q, err := range chosen {
		if err == nil {
			err = act(q)
		}
		if problems = append(problems, err); err != nil && !errors.Is(err, stream.ErrNotFound) && !errors.Is(err, ops.ErrNotReleased) {
			break
		}
	}
	return errors.Join(problems...)
}

type quarantineReleaseCmd struct{ quarantineChoice }

func (c *quarantineReleaseCmd) Run(ctx context.Context, env *env) error {
	config, err := conf.Load(env.configFile)
	if err != nil {
		return err
	}
	routing, err := config.Routes(conf.LargestBody)
	if err != nil {
		return err
	}
	return env.withStoreOf(ctx, config, func(store *storage.Storage, out io.Writer) error {
		return c.forEach(ctx, store, func(q event.Quarantined) error {
			events, err := ops.Release(ctx, store.Store, routing, q)
			for _, e := range events {
				fmt.Fprintf(out, "released %d into %s as event %d\n", q.Offset, e.Source, e.Offset)
			}
			return err
		})
	})
}

type quarantineDropCmd struct{ quarantineChoice }

func (c *quarantineDropCmd) Run(ctx context.Context, env *env) error {
	return env.withStore(ctx, func(store *storage.Storage, out io.Writer) error {
		return c.forEach(ctx, store, func(q event.Quarantined) error {
			if err := store.DropQuarantined(ctx, q.Offset); err != nil {
				return err
			}
			fmt.Fprintf(out, "dropped %d\n", q.Offset)
			return nil
		})
	})
}

package main

import (
	"cmp"
	"context"
	"io"

	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/internal/storage"
)

type stateCmd struct {
	Name     string `arg:"" optional:"" name:"consumer" help:"Only this consumer."`
	Consumer string `placeholder:"NAME" help:"The same as the argument."`
	Resource string `placeholder:"ID" help:"Only the resource with this id."`
	Dropped  bool   `aliases:"stale" help:"List the events dropped as stale or as repeats instead."`
	format
}

var stateListing = listing[ops.StateRecord, ops.StateRecord]{
	columns: []string{"CONSUMER", "SOURCE", "RESOURCE TYPE", "RESOURCE", "APPLIED", "HANDED OVER"},
	row: func(s ops.StateRecord) []string {
		return []string{s.Consumer, s.Source, s.ResourceType, s.ResourceID, optionalNumber(s.Sequence), number(s.Handed)}
	},
	record: func(s ops.StateRecord) ops.StateRecord { return s },
}

var dropListing = listing[ops.DropRecord, ops.DropRecord]{
	columns: []string{"OFFSET", "RECEIVED", "CONSUMER", "REASON", "TYPE", "RESOURCE", "SEQUENCE", "ID"},
	row: func(d ops.DropRecord) []string {
		return []string{number(d.Offset), timestamp(d.ReceivedAt), d.Consumer, string(d.Reason), d.Type, d.ResourceID, optionalNumber(d.Sequence), d.ID}
	},
	record: func(d ops.DropRecord) ops.DropRecord { return d },
}

func optionalNumber(n *int64) string {
	if n == nil {
		return ""
	}
	return number(*n)
}

func (c *stateCmd) Run(ctx context.Context, env *env) error {
	return env.withStore(ctx, func(store *storage.Storage, out io.Writer) error {
		chosen, err := chooseConsumers(ctx, store, cmp.Or(c.Name, c.Consumer))
		if err != nil {
			return err
		}
		if c.Dropped {
			return dropListing.print(out, c.format, ops.Drops(ctx, store.Store, chosen, c.Resource))
		}
		return stateListing.print(out, c.format, ops.States(ctx, chosen, c.Resource))
	})
}

package main

import (
	"context"
	"errors"
	"io"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/internal/storage"
	"github.com/bridge/bridge/stream"
)

// selection is the flags that choose events.
type selection struct {
	Source       []string   `placeholder:"NAME" help:"Only events of these sources."`
	Type         []string   `placeholder:"PATTERN" help:"Only these types; * matches any run of characters."`
	ID           string     `name:"id" help:"Only the event with this id."`
	Resource     string     `placeholder:"ID" help:"Only events of the resource with this id."`
	ResourceType string     `placeholder:"TYPE" help:"Only events of this type of resource."`
	Since        ops.Moment `placeholder:"TIME" help:"Only events received from this time on: an age (90m, 7d), a date in UTC, or RFC 3339."`
	Until        ops.Moment `placeholder:"TIME" help:"Only events received before this time."`
	From         uint64     `placeholder:"OFFSET" help:"Only events from this offset on."`
	To           uint64     `placeholder:"OFFSET" help:"Only events up to this offset."`
}

func (s selection) filter() stream.Filter {
	return stream.Filter{
		Sources: s.Source, Types: s.Type, ID: s.ID, ResourceID: s.Resource, ResourceType: s.ResourceType,
		Since: s.Since.Time, Until: s.Until.Time, From: s.From, To: s.To,
	}
}

type eventsCmd struct {
	selection
	Follow bool `short:"f" help:"Go on printing events as they arrive."`
	format
}

var eventListing = listing[event.Event, ops.EventRecord]{
	columns: []string{"OFFSET", "RECEIVED", "SOURCE", "TYPE", "RESOURCE", "SEQUENCE", "ID"},
	row: func(e event.Event) []string {
		return []string{number(e.Offset), timestamp(e.ReceivedAt), e.Source, e.Type, resourceName(e), e.Sequence.String(), e.ID}
	},
	record: ops.NewEventRecord,
}

func resourceName(e event.Event) string {
	if e.ResourceType == "" || e.ResourceID == "" {
		return e.ResourceID
	}
	return e.ResourceType + " " + e.ResourceID
}

func (c *eventsCmd) Run(ctx context.Context, env *env) error {
	err := env.withStore(ctx, func(store *storage.Storage, out io.Writer) error {
		if c.Follow && store.Server != nil {
			return errors.New("--follow needs a running `bridge serve`")
		}
		filter, list := c.filter(), eventListing
		filter.Follow, list.live = c.Follow, c.Follow
		return list.print(out, c.format, ops.Events(ctx, store.Store, filter))
	})
	if c.Follow && ctx.Err() != nil {
		return nil // an interrupt is how following ends
	}
	return err
}

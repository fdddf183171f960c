package ops

import (
	"context"
	"iter"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/lookup"
	"github.com/bridge/bridge/stream"
)

// Events yields the selected events, oldest first. It goes by the index where
// that rules most events out, and otherwise reads the stream straight through.
func Events(ctx context.Context, store *stream.Store, filter stream.Filter) iter.Seq2[event.Event, error] {
	if filter.Follow || filter.ID == "" && filter.ResourceID == "" {
		return store.Events(ctx, filter)
	}
	return lookup.Events(ctx, store, lookup.Query{Filter: filter})
}

package inbox

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/bridge/bridge/consumers"
)

// WithSchema calls create before the first event, so that a database that is
// down delays events and never start-up. It does so again after a failure,
// which may mean that the database was replaced. create must be safe to repeat.
func WithSchema(create func(context.Context) error, handle consumers.Handler) consumers.Handler {
	var ready atomic.Bool
	return func(ctx context.Context, d *consumers.Delivery) error {
		if !ready.Load() {
			if err := create(ctx); err != nil {
				return fmt.Errorf("prepare database: %w", err)
			}
			ready.Store(true)
		}
		err := handle(ctx, d)
		if err != nil {
			ready.Store(false)
		}
		return err
	}
}

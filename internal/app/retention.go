package app

import (
	"context"
	"time"

	"github.com/bridge/bridge/internal/retention"
)

// startRetention prunes events that are older than stream.max_age, if that is set.
func (a *App) startRetention(context.Context) error {
	if maxAge := time.Duration(a.config.Stream.MaxAge); maxAge > 0 {
		a.onClose(spawn(func(ctx context.Context) { a.retain(ctx, maxAge) }))
	}
	return nil
}

func (a *App) retain(ctx context.Context, maxAge time.Duration) {
	ticker := time.NewTicker(min(max(maxAge/10, time.Second), time.Minute))
	defer ticker.Stop()
	for failing := false; ctx.Err() == nil; {
		plan, err := retention.Prune(ctx, a.Store(), retention.Policy{MaxAge: maxAge, Consumers: a.Config().ConsumerNames()})
		if err == nil && plan.Count() > 0 {
			a.log.Info().Uint64("events", plan.Count()).Uint64("below_offset", plan.Below).Msg("pruned")
		} else if err != nil && !failing && ctx.Err() == nil {
			a.log.Warn().Err(err).Msg("could not prune old events; trying on")
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

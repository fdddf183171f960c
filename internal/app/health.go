package app

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const healthInterval = time.Second

type health struct {
	receiving atomic.Bool
}

// ready returns why an event could not be stored now, or nil.
func (a *App) ready(ctx context.Context) error {
	if !a.health.receiving.Load() {
		return errors.New("starting or stopping")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return a.storage.Ready(ctx)
}

// watchStore sets the streams up again if NATS comes back without them.
func (a *App) watchStore(ctx context.Context) {
	ticker := time.NewTicker(healthInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if deleted, err := a.storage.Mend(ctx, a.config); deleted != "" {
			a.log.Error().Err(err).Str("stream", deleted).Msg("a stream has been deleted from NATS; creating an empty one")
		}
	}
}

package app

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/internal/storage"
	"github.com/bridge/bridge/internal/wait"
	"github.com/bridge/bridge/stream"
)

const (
	// recheckInterval is how often a bridge looks for another installation that
	// started while one of the two was cut off from NATS.
	recheckInterval = 30 * time.Second
	// deniedInterval is the least time between two log entries about permissions.
	deniedInterval = 10 * time.Second
)

// joinExternal comes before the store is opened, so that a bridge that is refused
// has changed nothing.
func (a *App) joinExternal(ctx context.Context) error {
	server, external := a.config.NATS.External()
	if !external {
		return nil
	}
	instance, findings, err := storage.Admit(ctx, server, a.config)
	if err != nil {
		return err
	}
	a.instance = instance
	a.onClose(a.instance.Close)
	a.onClose(spawn(a.watchInstances))
	for _, finding := range findings {
		level := zerolog.WarnLevel
		if finding.Severity == stream.StopsConsumer {
			level = zerolog.ErrorLevel
		}
		a.log.WithLevel(level).Msg(finding.Text)
	}
	return nil
}

// watchInstances only reports: either bridge may be the one that must go on receiving.
func (a *App) watchInstances(ctx context.Context) {
	for wait.For(ctx, recheckInterval) {
		if conflict := a.instance.Recheck(ctx); conflict != nil {
			a.log.Error().Err(conflict).Msg("two installations share this store")
		}
	}
}

// logDenials logs the permission violations that no request returns.
func (a *App) logDenials() {
	log := a.log.Sample(&zerolog.BurstSampler{Burst: 1, Period: deniedInterval})
	stream.OnDenied(a.storage.JetStream(), func(err error) { log.Error().Err(err).Msg("NATS denied a permission") })
}

package app

import (
	"context"

	"github.com/dustin/go-humanize"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/served"
)

func (a *App) startSources(context.Context) error {
	routing, err := a.config.Routes(a.largestBody())
	if err != nil {
		return err
	}
	a.use(a.config, routing)
	a.onClose(func() { a.current.Load().stopTasks() })
	return nil
}

func (a *App) largestBody() int { return min(a.storage.MaxBody(), conf.LargestBody) }

// use makes a config and its sources the current ones, announces them, and keeps their keys fresh.
func (a *App) use(config *conf.Config, routing conf.Routing) {
	var tasks []func(context.Context)
	for _, source := range routing.Sources {
		a.metrics.AddSource(source.Name())
		log := a.log.With().Str("source", source.Name()).Logger()
		if limit := a.largestBody(); source.MaxBody() == limit && config.Sources[source.Name()].MaxBody == 0 {
			log.Info().Str("max_body", humanize.IBytes(uint64(limit))).Msg("the NATS server's max_payload limits bodies")
		}
		tasks = append(tasks, func(ctx context.Context) {
			source.RefreshKeys(ctx, func(err error) {
				if err != nil && ctx.Err() == nil {
					log.Warn().Err(err).Msg("could not fetch the sender's keys")
				}
			})
		}, func(ctx context.Context) { served.Announce(ctx, a.Store(), source.Name()) })
	}
	if old := a.current.Swap(&current{config, routing, spawn(tasks...)}); old != nil {
		old.stopTasks()
	}
}

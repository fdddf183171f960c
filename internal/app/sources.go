package app

import (
	"context"

	"github.com/dustin/go-humanize"

	"github.com/bridge/bridge/conf"
)

// startSources builds the sources and keeps their keys fresh.
func (a *App) startSources(context.Context) error {
	limit := min(a.storage.MaxBody(), conf.LargestBody)
	routing, err := a.config.Routes(limit)
	if err != nil {
		return err
	}
	a.current.Store(&current{a.config, routing})
	for _, source := range routing.Sources {
		log := a.log.With().Str("source", source.Name()).Logger()
		if source.MaxBody() == limit && a.config.Sources[source.Name()].MaxBody == 0 {
			log.Info().Str("max_body", humanize.IBytes(uint64(limit))).Msg("the NATS server's max_payload limits bodies")
		}
		a.onClose(spawn(func(ctx context.Context) {
			source.RefreshKeys(ctx, func(err error) {
				if err != nil && ctx.Err() == nil {
					log.Warn().Err(err).Msg("could not fetch the sender's keys")
				}
			})
		}))
	}
	return nil
}

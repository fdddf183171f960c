package app

import (
	"context"
	"time"

	"github.com/bridge/bridge/internal/integrity"
	"github.com/bridge/bridge/stream/embedded"
)

// firstAuditTime bounds what the first audit adds to a start. The next goes on with it.
const firstAuditTime = 3 * time.Second

// startIntegrity counts what the store has lost before any consumer moves on, and
// then keeps watching it.
func (a *App) startIntegrity(ctx context.Context) error {
	watcher := &integrity.Watcher{Store: a.Store(), Log: a.log}
	if a.storage.Server != nil {
		watcher.Scrub = a.scrub
	}
	ctx, cancel := context.WithTimeout(ctx, firstAuditTime)
	defer cancel()
	watcher.Audit(ctx)
	a.onClose(spawn(watcher.KeepAuditing, watcher.KeepChecking, watcher.KeepComparing))
	return nil
}

func (a *App) scrub(ctx context.Context, pause func(bytes int)) error {
	damaged, err := a.storage.Scrub(ctx, func() (embedded.Scrubbed, error) { return a.storage.Server.Scrub(ctx, pause) })
	for _, file := range damaged {
		a.log.Error().Str("stream", file.Stream).Str("file", file.Path).Str("error", file.Problem).
			Msg("a file of the store is damaged; run `bridge store repair`, and then restart the bridge to mend it")
	}
	return err
}

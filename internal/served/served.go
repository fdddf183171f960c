// Package served tells whether any running bridge receives for a source. Nothing
// is stored: a bridge answers on a subject for each of its sources.
package served

import (
	"context"
	"time"

	"github.com/bridge/bridge/internal/natsio"
	"github.com/bridge/bridge/internal/wait"
	"github.com/bridge/bridge/stream"
)

// A bridge that is starting has this long to announce its sources.
const patience = 2 * time.Second

func subject(store *stream.Store, source string) string {
	return store.Names().Subject("bridge.source." + source)
}

// Announce answers for a source until ctx ends.
func Announce(ctx context.Context, store *stream.Store, source string) {
	if end, err := natsio.Announce(store.JetStream().Conn(), subject(store, source)); err == nil { // or the connection is closed
		<-ctx.Done()
		end()
	}
}

// ByNobody reports whether NATS says, now and a little later, that no bridge
// answers for a source.
func ByNobody(ctx context.Context, store *stream.Store, source string) bool {
	nobody := func() bool {
		present, err := natsio.Present(ctx, store.JetStream().Conn(), subject(store, source))
		return !present && err == nil
	}
	return nobody() && wait.For(ctx, patience) && nobody()
}

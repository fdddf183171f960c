// Package served tells whether any running bridge receives for a source. Nothing
// is stored: a bridge answers on a subject for each of its sources.
package served

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bridge/bridge/stream"
)

// A bridge that is starting has this long to announce its sources.
const patience = 2 * time.Second

func subject(store *stream.Store, source string) string {
	return store.Names().Subject("bridge.source." + source)
}

// Announce answers for a source until ctx ends.
func Announce(ctx context.Context, store *stream.Store, source string) {
	sub, err := store.JetStream().Conn().Subscribe(subject(store, source), func(msg *nats.Msg) { _ = msg.Respond(nil) })
	if err == nil { // or the connection is closed
		<-ctx.Done()
		_ = sub.Unsubscribe()
	}
}

// ByNobody reports whether NATS says, now and a little later, that no bridge
// answers for a source.
func ByNobody(ctx context.Context, store *stream.Store, source string) bool {
	nobody := func() bool {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		_, err := store.JetStream().Conn().RequestWithContext(ctx, subject(store, source), nil)
		return errors.Is(err, nats.ErrNoResponders)
	}
	if !nobody() {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(patience):
		return nobody()
	}
}

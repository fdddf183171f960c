package stream

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// headerBatch marks a message that was stored in an atomic batch.
const headerBatch = "Nats-Batch-Id"

// Gate holds a delivered event back until it is on disk.
//
// A single replica delivers the messages of a batch before it has synced them.
// A power cut then takes them back and gives their offsets to other events,
// which a reader that had moved on would skip. A read by offset does wait for
// the sync, so that is how a Gate finds out. It is for one goroutine.
type Gate struct {
	store      *Store
	reconnects uint64
	// synced is an offset, and batch a batch, that are known to be on disk.
	synced uint64
	batch  string
}

// NewGate returns a gate for the messages that are delivered from now on.
func (s *Store) NewGate() *Gate {
	return &Gate{store: s, reconnects: s.js.Conn().Stats().Reconnects}
}

// Pass returns once msg is on disk. After an error it may never be, so read
// again from its offset, through a new gate.
func (g *Gate) Pass(ctx context.Context, msg jetstream.Msg) error {
	batch := msg.Headers().Get(headerBatch)
	if batch == "" || batch == g.batch || g.store.Replicas() > 1 {
		return nil
	}
	meta, err := msg.Metadata()
	if err != nil || meta.Sequence.Stream <= g.synced {
		return err
	}
	// One read vouches for all that comes before, so a reader that is behind makes few.
	ahead := meta.Sequence.Stream + meta.NumPending
	ctx, cancel := context.WithTimeout(ctx, g.store.js.Options().DefaultTimeout)
	defer cancel()
	switch _, err := get(ctx, g.store.events, ahead); {
	case g.store.js.Conn().Stats().Reconnects != g.reconnects:
		return errors.New("NATS may have restarted since it delivered the event")
	case err == nil:
		g.synced = ahead
	case !errors.Is(err, ErrNotFound):
		return fmt.Errorf("wait for the sync of %w", err)
	}
	g.batch = batch
	return nil
}

// awaitSync returns once all that a stream held before the call is on disk; see [Gate].
func awaitSync(ctx context.Context, source jetstream.Stream) error {
	info := source.CachedInfo()
	if info.Config.Replicas > 1 {
		return nil
	}
	if _, err := get(ctx, source, info.State.LastSeq+1); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

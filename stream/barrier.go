package stream

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// headerBatch marks a message that was stored in an atomic batch.
const headerBatch = "Nats-Batch-Id"

// syncBarrier holds a delivered message back until it is on disk.
//
// A single replica delivers the messages of a batch before it has synced them.
// A power cut then takes them back and gives their offsets to other events,
// which a reader that had moved on would skip. A read by offset does wait for
// the sync, so that is how a barrier finds out. It is for one goroutine.
type syncBarrier struct {
	js         jetstream.JetStream
	source     func() jetstream.Stream
	reconnects uint64
	// synced is an offset, and batch a batch, that are known to be on disk.
	synced uint64
	batch  string
}

// newSyncBarrier returns a barrier for the messages that are delivered from now on.
func newSyncBarrier(js jetstream.JetStream, source func() jetstream.Stream) syncBarrier {
	return syncBarrier{js: js, source: source, reconnects: js.Conn().Stats().Reconnects}
}

func (b *syncBarrier) pass(ctx context.Context, msg jetstream.Msg) error {
	batch := msg.Headers().Get(headerBatch)
	if batch == "" || batch == b.batch || b.source().CachedInfo().Config.Replicas > 1 {
		return nil
	}
	meta, err := msg.Metadata()
	if err != nil || meta.Sequence.Stream <= b.synced {
		return err
	}
	// One read vouches for all that comes before, so a reader that is behind makes few.
	ahead := meta.Sequence.Stream + meta.NumPending
	ctx, cancel := context.WithTimeout(ctx, b.js.Options().DefaultTimeout)
	defer cancel()
	switch _, err := get(ctx, b.source(), ahead); {
	case b.js.Conn().Stats().Reconnects != b.reconnects:
		return errors.New("NATS may have restarted since it delivered the event")
	case err == nil:
		b.synced = ahead
	case !errors.Is(err, ErrNotFound):
		return fmt.Errorf("wait for the sync of %w", err)
	}
	b.batch = batch
	return nil
}

// awaitSync returns once all that a stream held before the call is on disk.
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

package stream

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
)

// A single server calls a message a duplicate even if the write of its original
// failed before the sync, and that write may have been another process's. Only a
// later write that was synced is proof. Replicas know an id once it is committed.

// proofWait is about how long a duplicate waits for proof from another write,
// before it makes one.
const proofWait = time.Second

// proveSynced returns once the message at an offset is known to be on disk.
func (t *tracked) proveSynced(ctx context.Context, offset uint64) error {
	if t.synced.Load() >= offset || t.replicated() {
		return nil
	}
	// Usually the original's own answer is on its way, here or in another process.
	for wait := 2 * time.Millisecond; wait < proofWait && ctx.Err() == nil; wait *= 2 {
		if t.askOthers(ctx, offset, wait); t.synced.Load() >= offset {
			return nil
		}
		if state, err := t.ledger.Read(ctx); err == nil {
			t.raise(state.Account(t.part).Mark)
		}
		if t.synced.Load() >= offset {
			return nil
		}
	}
	err := t.filling.with(ctx, func() error {
		if t.synced.Load() >= offset {
			return nil
		}
		return t.writeBarrier(ctx)
	})
	if err != nil {
		return fmt.Errorf("offset %d may not be synced: %w", offset, err)
	}
	return nil
}

func (t *tracked) proofSubject() string {
	return NamesOf(t.js).Subject("bridge.synced." + string(t.part))
}

// identity tells the stream from one of the same name in another JetStream domain.
func (t *tracked) identity() int64 { return t.source().CachedInfo().Created.UnixNano() }

// askOthers waits for any process that has seen an offset synced to say so.
func (t *tracked) askOthers(ctx context.Context, offset uint64, wait time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	reply, err := t.js.Conn().RequestWithContext(ctx, t.proofSubject(), fmt.Append(nil, t.identity(), offset))
	if err != nil {
		<-ctx.Done()
		return
	}
	if synced, err := strconv.ParseUint(string(reply.Data), 10, 64); err == nil {
		t.raise(synced)
	}
}

// vouch answers [tracked.askOthers] until the connection closes. Without it the
// others only wait longer, so its errors do not matter.
func (t *tracked) vouch() {
	_, _ = t.js.Conn().Subscribe(t.proofSubject(), func(msg *nats.Msg) {
		var identity int64
		var offset uint64
		_, err := fmt.Sscan(string(msg.Data), &identity, &offset)
		if synced := t.synced.Load(); err == nil && identity == t.identity() && synced >= offset {
			_ = msg.Respond(strconv.AppendUint(nil, synced, 10))
		}
	})
}

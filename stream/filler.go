package stream

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/commit"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/natsio"
)

// A filler is a message that only takes an offset. Writing one is the only way to
// make NATS sync a stream, or to make it skip offsets and keep what it holds. It
// is removed at once. Its payload is the highest offset that its writer knew to
// be given out, so one at or below that stands where a message was lost.

// fillerToken takes the place of a source in a subject. No source has that name.
const fillerToken = "%filler"

// fillers returns n fillers.
func (t *tracked) fillers(n uint64) []*nats.Msg {
	msgs, known := make([]*nats.Msg, n), strconv.AppendUint(nil, t.synced.Load(), 10)
	for i := range msgs {
		msgs[i] = &nats.Msg{Subject: t.filler, Data: known}
	}
	return msgs
}

// writeFiller stores one filler and returns its offset.
func (t *tracked) writeFiller(ctx context.Context) (uint64, error) {
	ack, err := natsio.Ask(ctx, func(ctx context.Context) (*jetstream.PubAck, error) { return t.js.PublishMsg(ctx, t.fillers(1)[0]) })
	if err != nil {
		t.failed(err)
		return 0, err
	}
	return ack.Sequence, nil
}

// fillTo stores fillers until the stream has gone from one offset to another.
func (t *tracked) fillTo(ctx context.Context, last, target uint64) error {
	for batch, unswept := uint64(commit.MaxBatch), uint64(0); last < target; {
		msgs := t.fillers(min(batch, target-last))
		if !t.config().AllowAtomicPublish {
			msgs = msgs[:1]
		}
		brief, cancel := context.WithTimeout(ctx, t.js.Options().DefaultTimeout)
		first, err := commit.Atomic(brief, t.js, msgs)
		cancel()
		if _, refused := errors.AsType[*jetstream.APIError](err); refused && len(msgs) > 1 {
			batch /= 2 // the server may take only smaller ones
			continue
		}
		if err != nil {
			return err
		}
		last = first + uint64(len(msgs)) - 1
		// The ledger has these offsets already, and the stream may have little room.
		if unswept += uint64(len(msgs)); unswept >= batch {
			if err := natsio.Purge(ctx, t.source(), t.filler, min(last, target)+1); err != nil {
				return err
			}
			unswept = 0
		}
	}
	return nil
}

// writeBarrier makes a write that is synced. The caller holds filling.
func (t *tracked) writeBarrier(ctx context.Context) error {
	offset, err := t.writeFiller(ctx)
	if err != nil {
		return err
	}
	if offset <= t.synced.Load() {
		t.resumedAt.Store(0) // or another write has overtaken it, which resume finds out
	}
	t.succeeded(offset)
	// The next audit makes up for a failure here.
	_ = errors.Join(t.ledger.RecordMark(ctx, t.part, offset), t.sweep(ctx))
	return nil
}

// sweep accounts for the fillers in the stream, and removes them.
func (t *tracked) sweep(ctx context.Context) error {
	if _, err := natsio.Last(ctx, t.source(), t.filler); err != nil {
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		return err
	}
	var change ledger.Account
	for msg, err := range Scan(ctx, t.js, Range{Stream: t.name, Subjects: []string{t.filler}}) {
		if err != nil {
			return err
		}
		if known, _ := strconv.ParseUint(string(msg.Data), 10, 64); msg.Sequence > known {
			change.Removed.Append(msg.Sequence)
		} else {
			change.Missing.Append(msg.Sequence)
		}
	}
	last := max(change.Removed.Last(), change.Missing.Last())
	if last == 0 {
		return nil
	}
	state, err := t.ledger.Read(ctx)
	if err != nil {
		return err
	}
	change.Missing = change.Missing.Intersect(state.Account(t.part).Expected(last))
	if err := t.ledger.Record(ctx, t.part, change); err != nil {
		return err
	}
	if err := natsio.Purge(ctx, t.source(), t.filler, last+1); err != nil {
		return fmt.Errorf("remove fillers from %s: %w", t.name, err)
	}
	return nil
}

package commit

import (
	"context"

	"github.com/nats-io/nats.go"
)

// PublishInOrder is [Writer.Publish] for several messages, which enter the
// stream in the order given. After an error some of them may be stored.
func (w *Writer) PublishInOrder(ctx context.Context, msgs []*nats.Msg) ([]Ack, error) {
	acks := make([]Ack, len(msgs))
	entries := make([]entry, len(msgs))
	for i, msg := range msgs {
		entries[i] = entry{msg, &acks[i]}
	}
	if err := w.publishEntries(ctx, entries); err != nil {
		return nil, err
	}
	return acks, nil
}

func (w *Writer) publishEntries(ctx context.Context, entries []entry) error {
	for len(entries) > 0 {
		count := batchLength(min(len(entries), w.batchLimit()), func(i int) *nats.Msg { return entries[i].msg })
		if err := w.publishChunk(ctx, entries[:count]); err != nil {
			return err
		}
		entries = entries[count:]
	}
	return nil
}

// entry is a message and the place for its answer.
type entry struct {
	msg *nats.Msg
	ack *Ack
}

// publishChunk answers entries that fit in one batch.
func (w *Writer) publishChunk(ctx context.Context, entries []entry) (err error) {
	for mayProbe := !w.opts.Replicated; w.opts.Atomic && len(entries) >= w.opts.breakEven(); mayProbe = false {
		if err = w.publishTogether(ctx, entries); refusal(err) == 0 {
			return err
		}
		if w.tooLarge(err, len(entries)) {
			return w.publishEntries(ctx, entries)
		}
		if !mayProbe || refusal(err) != codeDuplicateInBatch {
			break
		}
		// Otherwise one duplicate would cost each of the others an fsync.
		if entries, err = w.answerDuplicates(ctx, entries); err != nil {
			return err
		}
	}
	for _, e := range entries {
		if *e.ack, err = w.Publish(ctx, e.msg); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) publishTogether(ctx context.Context, entries []entry) error {
	msgs := make([]*nats.Msg, len(entries))
	for i, e := range entries {
		msgs[i] = e.msg
	}
	first, err := Atomic(ctx, w.js, msgs)
	if err != nil {
		return err
	}
	for i, e := range entries {
		*e.ack = Ack{Sequence: first + uint64(i)}
	}
	return nil
}

// answerDuplicates answers the entries that the stream already has, and returns
// the others.
func (w *Writer) answerDuplicates(ctx context.Context, entries []entry) (fresh []entry, err error) {
	for _, e := range entries {
		if *e.ack, err = w.publishOne(ctx, asProbe(e.msg)); refusal(err) != 0 {
			fresh = append(fresh, e)
		} else if err != nil {
			return nil, err
		}
	}
	return fresh, nil
}

// batchLength returns how many of n messages fit in one batch.
func batchLength(n int, msg func(int) *nats.Msg) int {
	count := 0
	for size := 0; count < n && size < maxBatchBytes; count++ {
		size += len(msg(count).Data)
	}
	return count
}

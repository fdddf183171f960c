package commit

import (
	"context"

	"github.com/nats-io/nats.go"
)

// PublishInOrder is [Writer.Publish] for several messages, which enter the
// stream in the order given. After an error some of them may be stored.
func (w *Writer) PublishInOrder(ctx context.Context, msgs []*nats.Msg) ([]Ack, error) {
	acks := make([]Ack, 0, len(msgs))
	for len(msgs) > 0 {
		count := batchLength(len(msgs), func(i int) *nats.Msg { return msgs[i] })
		chunk := msgs[:count]
		msgs = msgs[count:]
		if w.opts.Atomic && count >= w.opts.breakEven() {
			first, err := Atomic(ctx, w.js, chunk)
			if err == nil {
				for i := range chunk {
					acks = append(acks, Ack{Sequence: first + uint64(i)})
				}
				continue
			}
			if refusal(err) == 0 {
				return nil, err
			}
		}
		for _, msg := range chunk {
			ack, err := w.Publish(ctx, msg)
			if err != nil {
				return nil, err
			}
			acks = append(acks, ack)
		}
	}
	return acks, nil
}

// batchLength returns how many of n messages fit in one batch.
func batchLength(n int, msg func(int) *nats.Msg) int {
	count := 0
	for size := 0; count < min(n, MaxBatch) && size < maxBatchBytes; count++ {
		size += len(msg(count).Data)
	}
	return count
}

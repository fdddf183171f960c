package commit

import (
	"context"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

func TestAbandonedWritesDoNotPileUpBehindAHungBatch(t *testing.T) {
	t.Parallel()
	w := NewWriter(nil, Options{Atomic: true})
	w.batching = true
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for n := range 100 {
		_, err := w.Publish(ctx, &nats.Msg{Header: nats.Header{jetstream.MsgIDHeader: {strconv.Itoa(n)}}})
		require.ErrorIs(t, err, context.Canceled)
	}
	require.Empty(t, w.waiting)
	require.Empty(t, w.pending)
}

package natsio_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/natsio"
	"github.com/bridge/bridge/internal/streamtest"
)

func TestALostReplyDoesNotCostTheCallersWholeDeadline(t *testing.T) {
	t.Parallel()
	conn := streamtest.New(t).JetStream().Conn()
	var requests atomic.Int32
	_, err := conn.Subscribe("question", func(msg *nats.Msg) {
		if requests.Add(1) > 1 {
			_ = msg.Respond([]byte("answer"))
		}
	})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	reply, err := natsio.Ask(ctx, func(ctx context.Context) (*nats.Msg, error) { return conn.RequestWithContext(ctx, "question", nil) })
	require.NoError(t, err)
	require.Equal(t, "answer", string(reply.Data))
}

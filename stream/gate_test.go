package stream_test

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

func TestGateDistrustsABatchThatCameBeforeARestart(t *testing.T) {
	t.Parallel()
	s := streamtest.New(t)
	events := make([]event.Event, 100)
	for i := range events {
		events[i] = event.Event{Source: "shop", ID: fmt.Sprint(i)}
	}
	_, err := s.AppendAll(t.Context(), events)
	require.NoError(t, err)
	asked, unasked := s.NewGate(), s.NewGate()
	reader, err := s.JetStream().CreateConsumer(t.Context(), stream.Name, jetstream.ConsumerConfig{})
	require.NoError(t, err)
	first, err := reader.Next()
	require.NoError(t, err)
	second, err := reader.Next()
	require.NoError(t, err)
	require.NoError(t, asked.Pass(t.Context(), first))

	s.Stop()
	require.NoError(t, asked.Pass(t.Context(), second), "one read vouches for the rest")
	require.Error(t, unasked.Pass(t.Context(), first))
	s.Start()
	require.ErrorContains(t, unasked.Pass(t.Context(), first), "restarted")
}

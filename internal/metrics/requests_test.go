package metrics

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/ingress"
)

var received = ingress.Report{Source: "funds", Result: ingress.Received, Duration: time.Millisecond}

func TestObserveAllocatesNothing(t *testing.T) {
	m := New(Bridge{})
	m.AddSource(received.Source)
	require.Zero(t, testing.AllocsPerRun(100, func() { m.Observe(received) }))
}

func BenchmarkObserve(b *testing.B) {
	m := New(Bridge{})
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			m.Observe(received)
		}
	})
}

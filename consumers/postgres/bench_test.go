package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/pgtest"
	"github.com/bridge/bridge/tests/bench/pgload"
)

// BenchmarkApply times the handlers alone, with no stream, on a server that syncs.
func BenchmarkApply(b *testing.B) {
	server := pgtest.New(b)
	for _, way := range append([]pgload.Way{pgload.Plain}, pgload.Ours...) {
		b.Run(way.Name, func(b *testing.B) { benchmark(b, way.Handler(newPool(b, server, pgload.Schema))) })
	}
}

func benchmark(b *testing.B, handle consumers.Handler) {
	// It divides the number of resources, so a resource stays with one worker.
	const workers = 16
	var group errgroup.Group
	b.ResetTimer()
	for worker := range workers {
		group.Go(func() (err error) {
			for n := worker; n < b.N && err == nil; n += workers {
				err = settle(b.Context(), handle, &consumers.Delivery{Event: pgload.Event(n), Consumer: "bench", Mode: consumers.Latest, Attempt: 1})
			}
			return err
		})
	}
	require.NoError(b, group.Wait())
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
}

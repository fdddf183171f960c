package consumers_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/streamtest"
)

var benchBody = bytes.Repeat([]byte("x"), 1024)

func spreadOver(resources int) func(int) event.Event {
	return func(i int) event.Event {
		e := change(fmt.Sprint("sub_", i%resources, "_"), int64(i/resources))
		e.Body = benchBody
		return e
	}
}

func nothing(context.Context, *consumers.Delivery) error { return nil }

// BenchmarkBacklog times an empty handler until its last outcome is synced.
// Give it a fixed size, such as -benchtime 100000x.
func BenchmarkBacklog(b *testing.B) {
	for _, resources := range []int{1, 100, 10_000, 1_000_000} {
		b.Run(fmt.Sprint("resources=", resources), func(b *testing.B) {
			r := &rig{Server: streamtest.New(b), t: b}
			r.fill(b.N, spreadOver(resources))
			b.ResetTimer()
			r.runOn(r.Store, config(consumers.Every), nothing)
			r.until(func(s consumers.Status) bool { return s.Handled == uint64(b.N) })
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
		})
	}
}

package consumers_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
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

func reportRate(b *testing.B) { b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s") }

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
			reportRate(b)
		})
	}
}

// BenchmarkPlainConsumer is the yardstick: one KV read and write per event.
func BenchmarkPlainConsumer(b *testing.B) {
	r := &rig{Server: streamtest.New(b), t: b}
	r.fill(b.N, spreadOver(10_000))
	ctx := b.Context()
	kv, err := r.JetStream().CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "plain"})
	require.NoError(b, err)
	durable, err := r.JetStream().CreateConsumer(ctx, stream.Name, jetstream.ConsumerConfig{Durable: "plain"})
	require.NoError(b, err)
	messages, err := durable.Messages()
	require.NoError(b, err)
	defer messages.Stop()
	b.ResetTimer()
	for range b.N {
		msg, err := messages.Next()
		require.NoError(b, err)
		_, _ = kv.Get(ctx, msg.Subject()) // the first read of a key finds nothing
		_, err = kv.PutString(ctx, msg.Subject(), msg.Headers().Get("Bridge-Sequence"))
		require.NoError(b, err)
		require.NoError(b, msg.Ack())
	}
	reportRate(b)
}

// BenchmarkIngest times appends while consumers keep up.
func BenchmarkIngest(b *testing.B) {
	for _, count := range []int{0, 3} {
		b.Run(fmt.Sprint("consumers=", count), func(b *testing.B) {
			r := &rig{Server: streamtest.New(b), t: b}
			var handled atomic.Int64
			for i := range count {
				r.runOn(r.Store, consumers.Config{Name: fmt.Sprint("c", i), Sources: []string{"shop"}}, func(context.Context, *consumers.Delivery) error {
					handled.Add(1)
					return nil
				})
			}
			b.ResetTimer()
			r.fill(b.N, spreadOver(10_000))
			b.StopTimer()
			reportRate(b)
			b.ReportMetric(float64(int64(count*b.N)-handled.Load()), "behind")
		})
	}
}

// BenchmarkLatency compares the median time of an append with that from its
// start to the handler.
func BenchmarkLatency(b *testing.B) {
	r := &rig{Server: streamtest.New(b), t: b}
	called := make(chan time.Time, 1)
	r.runOn(r.Store, config(consumers.Latest), func(context.Context, *consumers.Delivery) error {
		called <- time.Now()
		return nil
	})
	r.settle()
	var appends, deliveries []time.Duration
	for i := 0; b.Loop(); i++ {
		began := time.Now()
		r.add(spreadOver(10_000)(i))
		appends = append(appends, time.Since(began))
		deliveries = append(deliveries, (<-called).Sub(began))
	}
	for unit, times := range map[string][]time.Duration{"append-µs": appends, "handler-µs": deliveries} {
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)/2].Microseconds()), unit)
	}
}

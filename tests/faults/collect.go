//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/faults/history"
	"github.com/bridge/bridge/tests/rig"
)

// collect completes the history with what is stored, and ends the processes.
func (w *world) collect(ctx context.Context, r *report) error {
	r.Deliveries = w.senders.deliveries
	for _, read := range []func(context.Context, *history.History) error{w.readStream, w.readQuarantine} {
		if err := rig.Until(ctx, func() error { return read(ctx, &r.History) }); err != nil {
			return err
		}
	}
	if w.topology == cluster && r.trouble == nil {
		r.trouble = w.readReplicas(ctx, &r.History)
	}

	end(w.services())
	for _, s := range w.services() {
		r.Lapses, r.trouble = append(r.Lapses, s.lapses...), errors.Join(r.trouble, errors.Join(s.crashes...))
	}
	for _, name := range slices.Sorted(maps.Keys(allConsumers)) {
		c := allConsumers[name]
		if c.Name, c.Concurrency, c.Calls = name, concurrency, w.sink.callsOf(name); c.SQL {
			var err error
			if c.Calls, err = w.database.callsOf(ctx, name); err != nil {
				return err
			}
		}
		r.Consumers = append(r.Consumers, c)
	}
	return nil
}

func recorded(e event.Event) history.Event {
	sequence := int64(history.NoSequence)
	if e.Sequence.Valid() {
		sequence = e.Sequence.Value
	}
	return history.Event{Source: e.Source, ID: e.ID, Type: e.Type, Resource: e.ResourceID, Sequence: sequence, Body: history.DigestOf(e.Body)}
}

func (w *world) readStream(ctx context.Context, h *history.History) error {
	h.Stream = nil
	for e, err := range w.store.Events(ctx, stream.Filter{}) {
		if err != nil {
			return err
		}
		h.Stream = append(h.Stream, recorded(e))
	}
	return nil
}

func (w *world) readQuarantine(ctx context.Context, h *history.History) error {
	h.Quarantine = nil
	for q, err := range w.store.QuarantineList(ctx, stream.QuarantineFilter{}) {
		if err != nil {
			return err
		}
		h.Quarantine = append(h.Quarantine, history.DigestOf(q.Body))
	}
	return nil
}

// readReplicas reads each node's own copy of the stream. NATS puts a reader on
// any node and serves it from there, so this makes readers until each has had one.
func (w *world) readReplicas(ctx context.Context, h *history.History) error {
	h.Replicas = map[string][]history.Event{}
	return await(ctx, func(ctx context.Context) (left uint64, why error) {
		info, err := w.store.Info(ctx)
		if err != nil {
			return 0, err
		}
		for _, replica := range info.Cluster.Replicas {
			if !replica.Current || replica.Lag > 0 {
				return replica.Lag, fmt.Errorf("%s is %d entries behind the leader", replica.Name, replica.Lag)
			}
		}
		for range 10 {
			if err := w.readAnyReplica(ctx, h.Replicas); err != nil || len(h.Replicas) == len(w.nodes) {
				return 0, err
			}
		}
		return 0, fmt.Errorf("only %v take a reader", slices.Sorted(maps.Keys(h.Replicas)))
	})
}

func (w *world) readAnyReplica(ctx context.Context, replicas map[string][]history.Event) error {
	reader, err := w.store.JetStream().CreateConsumer(ctx, stream.Name,
		jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, Replicas: 1, MemoryStorage: true, InactiveThreshold: 30 * time.Second})
	if err != nil {
		return err
	}
	node, count := reader.CachedInfo().Cluster.Leader, int(reader.CachedInfo().NumPending)
	if _, done := replicas[node]; done {
		return nil
	}
	messages, err := reader.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	events := make([]history.Event, count)
	for i := range events {
		msg, err := messages.Next(jetstream.NextMaxWait(5 * requestTimeout))
		if err != nil {
			return fmt.Errorf("read event %d of %d from %s: %w", i+1, count, node, err)
		}
		e, err := stream.Decode(msg)
		if err != nil {
			return err
		}
		events[i] = recorded(e)
	}
	replicas[node] = events
	return nil
}

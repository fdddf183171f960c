//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/faults/history"
	"github.com/bridge/bridge/tests/rig"
)

// collect completes the history with what is stored, and ends the processes.
func (w *world) collect(ctx context.Context, r *report) (err error) {
	r.Deliveries = w.senders.deliveries
	r.Faults, r.Damages, r.Audits = w.observed.faults, w.damages, w.audits
	if r.Stream, err = w.readStream(ctx); err != nil {
		return err
	}
	if err := rig.Until(ctx, func() error { return w.readQuarantine(ctx, &r.History) }); err != nil {
		return err
	}
	if w.topology == cluster && r.trouble == nil {
		r.trouble = w.readReplicas(ctx, &r.History)
	}

	end(w.services())
	for _, s := range w.services() {
		r.Runs, r.trouble = append(r.Runs, s.runs...), errors.Join(r.trouble, errors.Join(s.crashes...))
	}
	for _, name := range slices.Sorted(maps.Keys(allConsumers)) {
		c := allConsumers[name]
		c.Name, c.Concurrency, c.Calls, c.Commits = name, concurrency, w.sink.callsOf(name), w.observed.commits[name]
		if c.SQL {
			if c.Calls, err = w.database.callsOf(ctx, name); err != nil {
				return err
			}
		}
		r.Consumers = append(r.Consumers, c)
	}
	return nil
}

func recorded(e event.Event) history.Stored {
	sequence := int64(history.NoSequence)
	if e.Sequence.Valid() {
		sequence = e.Sequence.Value
	}
	return history.Stored{
		Event:  history.Event{Source: e.Source, ID: e.ID, Type: e.Type, Resource: e.ResourceID, Sequence: sequence, Body: history.DigestOf(e.Body)},
		Offset: e.Offset, RecoveredFrom: e.RecoveredFrom, At: e.ReceivedAt,
	}
}

func (w *world) readStream(ctx context.Context) (events []history.Stored, err error) {
	err = rig.Until(ctx, func() error {
		events = nil
		for e, err := range w.store.Events(ctx, stream.Filter{}) {
			if err != nil {
				return err
			}
			events = append(events, recorded(e))
		}
		return nil
	})
	return events, err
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

// readReplicas reads each node's own copy of the stream, once it has the last event.
func (w *world) readReplicas(ctx context.Context, h *history.History) error {
	js, last := w.store.JetStream(), h.Stream[len(h.Stream)-1].Offset
	if err := rig.AwaitReplicas(ctx, js, stream.Name, len(w.nodes), last); err != nil {
		return err
	}
	h.Replicas = map[string][]history.Stored{}
	return rig.Until(ctx, func() error {
		readers, err := rig.ReplicaReaders(ctx, js, stream.Name, len(w.nodes), 1)
		for node, reader := range readers {
			if err == nil && h.Replicas[node] == nil {
				h.Replicas[node], err = readReplica(reader, last)
			}
		}
		return err
	})
}

func readReplica(reader jetstream.Consumer, last uint64) (events []history.Stored, err error) {
	messages, err := reader.Messages(jetstream.PullMaxBytes(8 << 20))
	if err != nil {
		return nil, err
	}
	defer messages.Stop()
	for len(events) == 0 || events[len(events)-1].Offset < last {
		msg, err := messages.Next(jetstream.NextMaxWait(5 * requestTimeout))
		if err != nil {
			return nil, fmt.Errorf("read event %d from %s: %w", len(events)+1, reader.CachedInfo().Cluster.Leader, err)
		}
		if strings.HasSuffix(msg.Subject(), ".%filler") {
			continue
		}
		e, err := stream.Decode(msg)
		if err != nil {
			return nil, err
		}
		events = append(events, recorded(e))
	}
	return events, nil
}

package consumers_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

const patience = time.Minute

// rig is a real server, and a record of what handlers were given.
type rig struct {
	*streamtest.Server
	t testing.TB

	mu   sync.Mutex
	seen []consumers.Delivery
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return newRigWith(t, stream.Settings{})
}

func newRigWith(t *testing.T, settings stream.Settings) *rig {
	return &rig{Server: streamtest.NewWith(t, settings), t: t}
}

// change returns the event with that sequence of a resource. Its id is like "a3".
func change(resource string, sequence int64) event.Event {
	id := fmt.Sprint(resource, sequence)
	return event.Event{
		Source: "shop", ID: id, Type: "order.updated", ResourceType: "order", ResourceID: resource,
		Sequence:   event.Sequence{Kind: event.Counter, Value: sequence},
		ReceivedAt: time.Now(), Body: fmt.Appendf(nil, `{"id":%q}`, id),
	}
}

func with(e event.Event, edit func(*event.Event)) event.Event {
	edit(&e)
	return e
}

// add stores events in order and returns them with their offsets.
func (r *rig) add(events ...event.Event) []event.Event {
	r.t.Helper()
	for i, e := range events {
		receipt, err := r.Append(r.t.Context(), e)
		require.NoError(r.t, err)
		require.Equal(r.t, event.Stored, receipt.Outcome)
		events[i].Offset = receipt.Offset
	}
	return events
}

// resend stores an event again, once the dedup window has forgotten it.
func (r *rig) resend(e event.Event) event.Event {
	r.t.Helper()
	require.Eventually(r.t, func() bool {
		receipt, err := r.Append(r.t.Context(), e)
		e.Offset = receipt.Offset
		return err == nil && receipt.Outcome == event.Stored
	}, patience, 20*time.Millisecond)
	return e
}

// prune removes the events below an offset.
func (r *rig) prune(below uint64) {
	r.t.Helper()
	require.NoError(r.t, r.Ledger().RecordPruned(r.t.Context(), ledger.Events, below))
	require.NoError(r.t, r.stream(stream.Name).Purge(r.t.Context(), jetstream.WithPurgeSequence(below)))
}

// fill stores many events quickly, in no exact order.
func (r *rig) fill(count int, build func(i int) event.Event) {
	r.t.Helper()
	const writers = 256
	var group errgroup.Group
	for first := range writers {
		group.Go(func() error {
			for i := first; i < count; i += writers {
				if _, err := r.Append(r.t.Context(), build(i)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(r.t, group.Wait())
}

func config(mode consumers.Mode) consumers.Config {
	return consumers.Config{
		Name: "orders", Sources: []string{"shop"}, Mode: mode,
		Retry: consumers.Retry{Min: time.Millisecond, Max: time.Millisecond},
	}
}

// run starts a copy whose deliveries are recorded. A nil handler succeeds.
func (r *rig) run(config consumers.Config, handler consumers.Handler) (stop func()) {
	return r.runOn(r.Store, config, r.recording(handler))
}

func (r *rig) recording(handler consumers.Handler) consumers.Handler {
	return func(ctx context.Context, d *consumers.Delivery) error {
		r.mu.Lock()
		r.seen = append(r.seen, *d)
		r.mu.Unlock()
		if handler == nil {
			return nil
		}
		return handler(ctx, d)
	}
}

func (r *rig) runOn(store *stream.Store, config consumers.Config, handler consumers.Handler) (stop func()) {
	require.NoError(r.t, consumers.Create(r.t.Context(), store, config))
	return r.launch(store, config, handler)
}

func (r *rig) launch(store *stream.Store, config consumers.Config, handler consumers.Handler) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- consumers.Run(ctx, store, config, handler) }()
	stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(r.t, <-done)
	})
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) deliveries() []consumers.Delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen)
}

// ids returns the ids handed over so far, with "~" after a stale one.
func (r *rig) ids() []string {
	var ids []string
	for _, d := range r.deliveries() {
		if d.Stale {
			d.ID += "~"
		}
		ids = append(ids, d.ID)
	}
	return ids
}

func (r *rig) consumer() *consumers.Consumer {
	r.t.Helper()
	c, err := consumers.Open(r.t.Context(), r.Store, "orders")
	require.NoError(r.t, err)
	return c
}

// until waits for a status and returns it.
func (r *rig) until(ready func(consumers.Status) bool) consumers.Status {
	r.t.Helper()
	c := r.consumer()
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		status, err := c.Status(r.t.Context())
		if err == nil && ready(status) {
			return status
		}
		require.True(r.t, time.Now().Before(deadline), "status %+v, error %v", status, err)
	}
}

// settle waits until the consumer is running and has nothing left to do.
func (r *rig) settle() consumers.Status {
	r.t.Helper()
	return r.until(func(s consumers.Status) bool { return s.Running && s.Lag == 0 && !s.Replaying })
}

func (r *rig) outcome(e event.Event) consumers.Outcome {
	r.t.Helper()
	outcome, err := r.consumer().Outcome(r.t.Context(), e)
	require.NoError(r.t, err)
	return outcome
}

func (r *rig) dead() []consumers.DeadLetter {
	r.t.Helper()
	var letters []consumers.DeadLetter
	for letter, err := range r.consumer().DeadLetters(r.t.Context(), 0) {
		require.NoError(r.t, err)
		letters = append(letters, letter)
	}
	return letters
}

func receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return value
}

package bridgetest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/stream"
)

// patience bounds a wait for a consumer. It is long enough for a loaded machine.
const patience = time.Minute

// Consumer is a handler that runs on a test bridge as it would in production.
type Consumer struct {
	bridge   *Bridge
	consumer *consumers.Consumer
	stop     func()
}

// Consume runs a handler until the test ends. What config leaves out suits a
// test: the name "test", every source, and three attempts a millisecond apart.
//
//	c := b.Consume(consumers.Config{Mode: consumers.Latest}, handle)
//	b.Send(bridgetest.Subscriptions, body)
//	c.Wait()
func (b *Bridge) Consume(config consumers.Config, handler consumers.Handler) *Consumer {
	b.t.Helper()
	config.Name = cmp.Or(config.Name, "test")
	if len(config.Sources) == 0 {
		config.Sources = slices.Collect(maps.Keys(b.box.Config.Sources))
	}
	config.Retry.Attempts = cmp.Or(config.Retry.Attempts, 3)
	config.Retry.Max = cmp.Or(config.Retry.Max, config.Retry.Min, time.Millisecond)
	config.Grace = cmp.Or(config.Grace, 100*time.Millisecond)

	c := &Consumer{bridge: b}
	err := consumers.Create(b.t.Context(), b.Store(), config)
	if err == nil {
		c.consumer, err = consumers.Open(b.t.Context(), b.Store(), config.Name)
	}
	if err != nil {
		b.t.Fatalf("start consumer: %v", err)
	}
	ctx, cancel := context.WithCancel(b.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := consumers.Run(ctx, b.Store(), config, handler); err != nil {
			b.t.Errorf("run consumer: %v", err)
		}
	})
	c.stop = func() {
		cancel()
		running.Wait()
	}
	b.t.Cleanup(c.stop)
	return c
}

// Wait returns once every stored event is applied, dropped or a dead letter.
func (c *Consumer) Wait() consumers.Status {
	c.bridge.t.Helper()
	return c.WaitFor(func(s consumers.Status) bool { return s.Running && s.Lag == 0 && !s.Replaying })
}

// WaitFor returns the first status that done accepts, or fails the test after a minute.
func (c *Consumer) WaitFor(done func(consumers.Status) bool) consumers.Status {
	t := c.bridge.t
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		status, err := c.consumer.Status(t.Context())
		switch {
		case err != nil:
			t.Fatalf("read the consumer's status: %v", err)
		case done(status):
			return status
		case time.Now().After(deadline):
			t.Fatalf("gave up waiting for the consumer: %+v", status)
		}
	}
}

// Outcome returns what the consumer has done with the event that has an id.
func (c *Consumer) Outcome(id string) consumers.Outcome {
	t := c.bridge.t
	t.Helper()
	events := collect(t, c.bridge.Store().Events(t.Context(), stream.Filter{ID: id}))
	if len(events) == 0 {
		t.Fatalf("no stored event has the id %q", id)
	}
	outcome, err := c.consumer.Outcome(t.Context(), events[0])
	if err != nil {
		t.Fatalf("read the outcome of %s: %v", id, err)
	}
	return outcome
}

// DeadLetters returns the events that the consumer gave up, oldest first.
func (c *Consumer) DeadLetters() []consumers.DeadLetter {
	c.bridge.t.Helper()
	return collect(c.bridge.t, c.consumer.DeadLetters(c.bridge.t.Context(), 0))
}

// Operator returns the handle with which to pause, replay or retry dead letters.
func (c *Consumer) Operator() *consumers.Consumer { return c.consumer }

// Stop shuts the consumer down. [Bridge.Consume] with the same name carries on
// from where it was.
func (c *Consumer) Stop() { c.stop() }

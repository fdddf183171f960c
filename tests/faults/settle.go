//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

// requestTimeout bounds a question that will be asked again.
const requestTimeout = 2 * time.Second

// await asks until no work is left. However slow the machine, it gives up only
// after [rig.Patience] without progress.
func await(ctx context.Context, ask func(context.Context) (left uint64, why error)) error {
	least, progress := uint64(math.MaxUint64), time.Now()
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		left, why := ask(ctx)
		switch {
		case why == nil:
			return nil
		case left > 0 && left < least:
			least, progress = left, time.Now()
		case time.Since(progress) > rig.Patience:
			return fmt.Errorf("no progress for %s: %w", rig.Patience, why)
		}
	}
	return ctx.Err()
}

// settle waits until every bridge is ready and every consumer is at work, with
// at most so many events to go unless it is blocked. Then, as an operator would,
// it retries the dead letters.
func (w *world) settle(ctx context.Context, lag uint64) error {
	return await(ctx, func(ctx context.Context) (left uint64, why error) {
		if err := w.ready(ctx); err != nil {
			return 0, err
		}
		statuses, err := w.statuses(ctx)
		for _, s := range statuses {
			if s.Lag > lag && !allConsumers[s.Name].Blocked {
				left, why = left+s.Lag, errors.Join(why, fmt.Errorf("%s has %d events to go", s.Name, s.Lag))
			}
		}
		if err != nil || why != nil {
			return left, errors.Join(err, why)
		}
		return 0, w.retryDead(ctx, statuses)
	})
}

// awaitRead waits until every consumer has read the last event of its sources. Its
// lag is then exact, whereas the count of unread events is NATS's estimate.
func (w *world) awaitRead(ctx context.Context) error {
	return await(ctx, func(ctx context.Context) (left uint64, why error) {
		statuses, err := w.statuses(ctx)
		for _, s := range statuses {
			last, failed := w.lastOffset(ctx, s.Sources)
			if err = errors.Join(err, failed); s.Position < last && !allConsumers[s.Name].Blocked {
				left, why = left+last-s.Position, errors.Join(why, fmt.Errorf("%s has read up to offset %d of %d", s.Name, s.Position, last))
			}
		}
		return left, errors.Join(err, why)
	})
}

func (w *world) lastOffset(ctx context.Context, sources []string) (last uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	events, err := w.store.JetStream().Stream(ctx, stream.Name)
	if err != nil {
		return 0, err
	}
	for _, source := range sources {
		switch msg, err := events.GetLastMsgForSubject(ctx, stream.SourceSubjects(source)); {
		case err == nil:
			last = max(last, msg.Sequence)
		case !errors.Is(err, jetstream.ErrMsgNotFound):
			return 0, err
		}
	}
	return last, nil
}

// drain waits until every consumer has finished every event.
func (w *world) drain(ctx context.Context) error {
	return await(ctx, func(ctx context.Context) (left uint64, why error) {
		statuses, err := w.statuses(ctx)
		for _, s := range statuses {
			if s.Lag+s.Dead > 0 {
				left, why = left+s.Lag+s.Dead, errors.Join(why, fmt.Errorf("%s has %d events to go and %d dead", s.Name, s.Lag, s.Dead))
			}
		}
		return left, errors.Join(err, why, w.retryDead(ctx, statuses))
	})
}

// ready asks each bridge, and notes the stream's leader.
func (w *world) ready(ctx context.Context) error {
	client := http.Client{Timeout: 2 * requestTimeout}
	for i, admin := range w.admins {
		response, err := client.Get("http://" + admin + "/readyz")
		if err != nil {
			return err
		}
		reason, _ := io.ReadAll(response.Body)
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s is not ready: %s", w.bridges[i].name, reason)
		}
	}
	if w.topology != cluster {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := w.store.Info(ctx)
	if err != nil {
		return err
	}
	for _, node := range w.nodes {
		if node.name == info.Cluster.Leader {
			w.leader = node
			return nil
		}
	}
	return errors.New("the stream has no leader")
}

// statuses returns an error unless every consumer is at work, and notes where.
func (w *world) statuses(ctx context.Context) (statuses []consumers.Status, err error) {
	w.holders = map[string]string{}
	for name := range allConsumers {
		err := w.operate(ctx, name, requestTimeout, func(ctx context.Context, c *consumers.Consumer) error {
			status, err := c.Status(ctx)
			if err == nil && !status.Running {
				err = errors.New("no copy is at work")
			}
			statuses, w.holders[name] = append(statuses, status), status.Holder
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return statuses, nil
}

func (w *world) retryDead(ctx context.Context, statuses []consumers.Status) (err error) {
	w.sink.mend()
	for _, s := range statuses {
		if s.Dead > 0 && err == nil {
			err = w.operate(ctx, s.Name, 5*requestTimeout, func(ctx context.Context, c *consumers.Consumer) error {
				if err := w.dropAccepted(ctx, c); err != nil {
					return err
				}
				_, err := c.RetryAllDead(ctx)
				return err
			})
		}
	}
	return err
}

// dropAccepted drops the dead letters of events that no repair brought back.
func (w *world) dropAccepted(ctx context.Context, c *consumers.Consumer) error {
	accepted := map[uint64]bool{}
	for _, d := range w.damages {
		for _, e := range d.Repaired.Missing {
			accepted[e.Offset] = true
		}
	}
	for letter, err := range c.DeadLetters(ctx, 0) {
		if err == nil && accepted[letter.Offset] {
			err = c.DropDead(ctx, letter.Offset)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *world) operate(ctx context.Context, name string, timeout time.Duration, f func(context.Context, *consumers.Consumer) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c, err := consumers.Open(ctx, w.store, name)
	if err == nil {
		err = f(ctx, c)
	}
	if err != nil {
		return fmt.Errorf("consumer %s: %w", name, err)
	}
	return nil
}

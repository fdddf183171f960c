package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/valyala/fasthttp"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

const latencyEvents = 2000

func consumeBenchmarks() []benchmark {
	load := ingest{sixMM, 1 << 10, 128, 0}
	return []benchmark{
		{"consume/empty-handler", emptyHandler},
		{"consume/latency", postToHandler},
		{"consume/ingest-3-go/128", load.beside(threeInGo)},
		{"consume/ingest-3-http/128", load.beside(threeOverHTTP)},
		{"consume/ingest-3-http/16", ingest{sixMM, 1 << 10, 16, 0}.beside(threeOverHTTP)},
	}
}

// served is a bridge, and the connection that a merchant's program has to it.
type served struct {
	*rig.Receiver
	store  *stream.Store
	source string
}

func serveIn(ctx context.Context, l *lab, dir string, sender sender) (served, error) {
	receiver, err := l.bridge(sender).start(ctx, dir)
	if err != nil {
		return served{}, err
	}
	store, err := stream.DialDir(ctx, filepath.Join(dir, "bridge-data"))
	if err != nil {
		receiver.Kill()
	}
	return served{receiver, store, sender.name}, err
}

func (s served) close() {
	s.store.Close()
	s.Kill()
}

// consume starts a new consumer and waits until its status is ready.
func (s served) consume(ctx context.Context, handle consumers.Handler, ready func(consumers.Status) bool) (stop func(), err error) {
	config := consumers.Config{Name: rand.Text(), Sources: []string{s.source}, Mode: consumers.Every}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { _ = consumers.Run(ctx, s.store, config, handle) }) // if it fails, it is never ready
	stop = func() {
		cancel()
		running.Wait()
	}
	return stop, rig.Until(ctx, func() error {
		consumer, err := consumers.Open(ctx, s.store, config.Name)
		if err != nil {
			return err
		}
		if status, err := consumer.Status(ctx); err != nil || !ready(status) {
			return errors.Join(err, fmt.Errorf("the consumer is at %+v", status))
		}
		return nil
	})
}

func doNothing(context.Context, *consumers.Delivery) error { return nil }

func atWork(s consumers.Status) bool { return s.Running }

// emptyHandler drains a stream over 10,000 resources, from the start of a
// consumer until its last outcome is synced.
func emptyHandler(ctx context.Context, l *lab) (string, error) {
	dir, err := os.MkdirTemp(l.dir, "consume")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	sender := confirmo(l)
	if err := fill(ctx, dir, l.bridge(sender), sender); err != nil {
		return "", err
	}
	s, err := serveIn(ctx, l, dir, sender)
	if err != nil {
		return "", err
	}
	defer s.close()

	var ours, plain []float64
	for range l.rounds {
		start := time.Now()
		stop, ourErr := s.consume(ctx, doNothing, func(s consumers.Status) bool { return s.Handled == forwardEvents })
		ours = append(ours, forwardEvents/time.Since(start).Seconds())
		stop()
		rate, plainErr := plainConsumer(ctx, s.store.JetStream())
		if plain = append(plain, rate); ourErr != nil || plainErr != nil {
			return "", errors.Join(ourErr, plainErr)
		}
	}
	return ratio(ours, plain, "plain"), nil
}

// plainConsumer returns the rate of a nats.go loop that reads and writes each
// resource's sequence in a KV bucket.
func plainConsumer(ctx context.Context, js jetstream.JetStream) (float64, error) {
	bucket, err := js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: rand.Text()})
	if err != nil {
		return 0, err
	}
	durable, err := js.CreateConsumer(ctx, stream.Name, jetstream.ConsumerConfig{Durable: rand.Text()})
	if err != nil {
		return 0, err
	}
	messages, err := durable.Messages()
	if err != nil {
		return 0, err
	}
	defer messages.Stop()
	start, count := time.Now(), 0.0
	for ; count < forwardEvents && time.Since(start) < roundTime; count++ {
		msg, err := messages.Next()
		if err != nil {
			return 0, err
		}
		if _, err := bucket.Get(ctx, msg.Subject()); err != nil && !errors.Is(err, jetstream.ErrKeyNotFound) {
			return 0, err
		}
		_, err = bucket.PutString(ctx, msg.Subject(), msg.Headers().Get("Bridge-Sequence"))
		if err = errors.Join(err, msg.Ack()); err != nil {
			return 0, err
		}
	}
	return count / time.Since(start).Seconds(), nil
}

// postToHandler compares the median time from the start of a POST to a handler
// in another process with that of a POST to a bridge that has no consumer.
func postToHandler(ctx context.Context, l *lab) (string, error) {
	dir, err := os.MkdirTemp(l.dir, "latency")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	sender := confirmo(l)
	s, err := serveIn(ctx, l, dir, sender)
	if err != nil {
		return "", err
	}
	defer s.close()
	alone, err := medianDelay(s.Listen, sender, 0, time.Now)
	if err != nil {
		return "", err
	}

	called := make(chan time.Time, 1)
	stop, err := s.consume(ctx, func(_ context.Context, d *consumers.Delivery) error {
		if d.Offset > latencyEvents {
			called <- time.Now()
		}
		return nil
	}, func(s consumers.Status) bool { return s.Handled == latencyEvents })
	defer stop()
	if err != nil {
		return "", err
	}
	handled, err := medianDelay(s.Listen, sender, latencyEvents, func() time.Time { return <-called })
	return fmt.Sprintf("%5.2fx  POST to handler p50 %.2f ms | POST alone p50 %.2f ms",
		handled.Seconds()/alone.Seconds(), handled.Seconds()*1e3, alone.Seconds()*1e3), err
}

// medianDelay posts events one by one, from number first, and times each from
// its start to the moment that end returns.
func medianDelay(address string, sender sender, first int, end func() time.Time) (time.Duration, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	replies, delays := bufio.NewReader(conn), make([]time.Duration, latencyEvents)
	var response fasthttp.Response
	for i := range delays {
		request := sender.request(first+i, 1<<10)
		start := time.Now()
		if err := exchange(conn, replies, request, &response); err != nil {
			return 0, err
		}
		delays[i] = end().Sub(start)
	}
	slices.Sort(delays)
	return delays[len(delays)/2], nil
}

// beside compares the ingest of a bridge that has consumers with one that has none.
func (b ingest) beside(busy func(*lab, sender) contender) func(context.Context, *lab) (string, error) {
	return func(ctx context.Context, l *lab) (string, error) {
		sender := b.sender(l)
		results, err := b.compare(ctx, l, sender, busy(l, sender), l.bridge(sender))
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("%5.2fx  with %s | without %s", results[0].rate/results[1].rate, results[0], results[1]), nil
	}
}

// threeInGo has empty handlers in another process.
func threeInGo(l *lab, sender sender) contender {
	var cleanups []func()
	return contender{
		name: "go",
		start: func(ctx context.Context, dir string) (*rig.Receiver, error) {
			s, err := serveIn(ctx, l, dir, sender)
			if err != nil {
				return nil, err
			}
			cleanups = []func(){s.close}
			for range 3 {
				stop, err := s.consume(ctx, doNothing, atWork)
				if cleanups = append(cleanups, stop); err != nil {
					s.close()
					return nil, err
				}
			}
			return s.Receiver, nil
		},
		stop: func() {
			for _, cleanup := range cleanups {
				cleanup()
			}
		},
	}
}

// threeOverHTTP has HTTP sinks whose endpoint answers at once.
func threeOverHTTP(l *lab, sender sender) contender {
	var listener net.Listener
	return contender{
		name: "http",
		start: func(ctx context.Context, dir string) (_ *rig.Receiver, err error) {
			if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
				return nil, err
			}
			go fasthttp.Serve(listener, func(*fasthttp.RequestCtx) {}) //nolint:errcheck // it ends with the listener
			sink := fmt.Sprintf("{sources: [%s], mode: every, http: {url: 'http://%s'}}", sender.name, listener.Addr())
			return l.bridgeOn("", sender, fmt.Sprintf("consumers: {a: %[1]s, b: %[1]s, c: %[1]s}", sink)).start(ctx, dir)
		},
		stop: func() { _ = listener.Close() },
	}
}

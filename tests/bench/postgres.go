package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/pgtest"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/stream/embedded"
	"github.com/bridge/bridge/tests/bench/pgload"
)

const postgresEvents = 30_000

// intoPostgres drains a synced stream into a Postgres that syncs, with the same
// number of workers on both sides.
type intoPostgres struct {
	way     pgload.Way
	workers int
}

func postgresBenchmarks() (all []benchmark) {
	for _, way := range pgload.Ours {
		for _, workers := range []int{16, 64} {
			all = append(all, benchmark{fmt.Sprintf("postgres/%s/%d", way.Name, workers), intoPostgres{way, workers}.run})
		}
	}
	return all
}

func (b intoPostgres) run(ctx context.Context, l *lab) (string, error) {
	server, err := pgtest.Start()
	if errors.Is(err, pgtest.ErrMissing) {
		return "skipped: " + err.Error(), nil
	}
	if err != nil {
		return "", err
	}
	defer server.Close()
	store, closeStore, err := b.fill(ctx, l)
	if err != nil {
		return "", err
	}
	defer closeStore()

	var ours, plain []float64
	for range l.rounds {
		ourRate, ourErr := b.round(ctx, server, store, b.way, b.runtime)
		plainRate, plainErr := b.round(ctx, server, store, pgload.Plain, b.plainLoop)
		if err := errors.Join(ourErr, plainErr); err != nil {
			return "", err
		}
		ours, plain = append(ours, ourRate), append(plain, plainRate)
	}
	return ratio(ours, plain, "plain"), nil
}

// round returns the events per second at which drain applies the stream to a new database.
func (b intoPostgres) round(ctx context.Context, server *pgtest.Server, store *stream.Store, way pgload.Way,
	drain func(context.Context, *stream.Store, consumers.Handler) error,
) (float64, error) {
	url, err := server.NewDatabase(ctx)
	if err != nil {
		return 0, err
	}
	pool, err := pgxpool.New(ctx, fmt.Sprint(url, "&pool_max_conns=", b.workers))
	if err != nil {
		return 0, err
	}
	defer pool.Close()
	if _, err := pool.Exec(ctx, pgload.Schema+"; CHECKPOINT"); err != nil {
		return 0, err
	}

	draining, stop := context.WithCancel(ctx)
	defer stop()
	var applied atomic.Int64
	handle, start := way.Handler(pool), time.Now()
	err = drain(draining, store, func(_ context.Context, d *consumers.Delivery) error {
		err := handle(ctx, d)
		if err == nil && applied.Add(1) == postgresEvents {
			stop()
		}
		return err
	})
	elapsed := time.Since(start)
	var rows int
	if err := errors.Join(err, pool.QueryRow(ctx, "SELECT count(*) FROM "+way.Records).Scan(&rows)); err != nil || rows != postgresEvents {
		return 0, errors.Join(fmt.Errorf("%s applied %d of %d events", way.Name, rows, postgresEvents), err)
	}
	return postgresEvents / elapsed.Seconds(), nil
}

func (b intoPostgres) runtime(ctx context.Context, store *stream.Store, handle consumers.Handler) error {
	return consumers.Run(ctx, store, consumers.Config{
		Name: rand.Text(), Sources: []string{pgload.Event(0).Source}, Mode: consumers.Latest, Concurrency: b.workers,
		Log: zerolog.New(os.Stderr).Level(zerolog.WarnLevel),
	}, handle)
}

// plainLoop is a nats.go consumer that acknowledges each event after its commit.
// It keeps no order and no state of its own.
func (b intoPostgres) plainLoop(ctx context.Context, store *stream.Store, handle consumers.Handler) error {
	consumer, err := store.JetStream().CreateConsumer(ctx, stream.Name, jetstream.ConsumerConfig{Durable: rand.Text(), AckPolicy: jetstream.AckExplicitPolicy})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	workers, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, messages.Stop)()
	queue := make(chan jetstream.Msg, b.workers)
	for range b.workers {
		workers.Go(func() (err error) {
			for message := range queue {
				e, decodeErr := stream.Decode(message)
				if err = errors.Join(decodeErr, handle(ctx, &consumers.Delivery{Event: e}), message.Ack()); err != nil {
					break
				}
			}
			return err
		})
	}
	for ctx.Err() == nil {
		if message, err := messages.Next(); err == nil {
			select {
			case queue <- message:
			case <-ctx.Done():
			}
		}
	}
	close(queue)
	return workers.Wait()
}

func (b intoPostgres) fill(ctx context.Context, l *lab) (*stream.Store, func(), error) {
	dir, err := os.MkdirTemp(l.dir, "postgres")
	if err != nil {
		return nil, nil, err
	}
	server, err := embedded.Start(ctx, embedded.Options{Dir: dir, Listen: "127.0.0.1:0", Log: zerolog.Nop()})
	if err != nil {
		return nil, nil, err
	}
	js, err := server.Connect()
	if err != nil {
		server.Close()
		return nil, nil, err
	}
	closeAll := func() { js.Conn().Close(); server.Close() }
	store, err := stream.Provision(ctx, js, stream.Settings{})
	if err == nil {
		var writers errgroup.Group
		writers.SetLimit(512)
		for n := range postgresEvents {
			writers.Go(func() error { _, err := store.Append(ctx, pgload.Event(n)); return err })
		}
		err = writers.Wait()
	}
	if err != nil {
		closeAll()
		return nil, nil, err
	}
	return store, closeAll, nil
}

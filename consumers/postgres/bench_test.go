package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/postgres"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/pgtest"
)

const (
	benchResources = 10_000
	benchWorkers   = 16

	benchSchema = `CREATE TABLE processed (id text PRIMARY KEY, at timestamptz NOT NULL DEFAULT now());
		CREATE TABLE state (type text, id text, sequence bigint NOT NULL, body text NOT NULL, PRIMARY KEY (type, id))`
	upsertState = `INSERT INTO state VALUES ($1, $2, $3, $4)
		ON CONFLICT (type, id) DO UPDATE SET sequence = excluded.sequence, body = excluded.body`
)

func stateOf(d *consumers.Delivery) []any {
	return []any{d.ResourceType, d.ResourceID, d.Sequence.Value, d.Body}
}

// plainLoop is the way that senders' guides describe: a transaction for each
// event that records its id, reads the last sequence and writes the new state.
func plainLoop(pool *pgxpool.Pool) consumers.Handler {
	return func(ctx context.Context, d *consumers.Delivery) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			tag, err := tx.Exec(ctx, `INSERT INTO processed (id) VALUES ($1) ON CONFLICT DO NOTHING`, d.ID)
			if err != nil || tag.RowsAffected() == 0 {
				return err
			}
			var last int64
			err = tx.QueryRow(ctx, `SELECT sequence FROM state WHERE type = $1 AND id = $2`, d.ResourceType, d.ResourceID).Scan(&last)
			if !errors.Is(err, pgx.ErrNoRows) && (err != nil || d.Sequence.Value <= last) {
				return err
			}
			_, err = tx.Exec(ctx, upsertState, stateOf(d)...)
			return err
		})
	}
}

// BenchmarkApply applies 1 KiB events to a server that syncs its commits. The
// first three make the same write; the sink also keeps every event's body.
func BenchmarkApply(b *testing.B) {
	server := pgtest.New(b)
	for _, way := range []struct {
		name    string
		handler func(*pgxpool.Pool) consumers.Handler
	}{
		{"plain", plainLoop},
		{"Inbox", func(pool *pgxpool.Pool) consumers.Handler {
			return postgres.Inbox(pool, func(ctx context.Context, tx pgx.Tx, d *consumers.Delivery) error {
				_, err := tx.Exec(ctx, upsertState, stateOf(d)...)
				return err
			})
		}},
		{"BatchInbox", func(pool *pgxpool.Pool) consumers.Handler {
			return postgres.BatchInbox(pool, func(d *consumers.Delivery) ([]postgres.Statement, error) {
				return []postgres.Statement{{SQL: upsertState, Args: stateOf(d)}}, nil
			})
		}},
		{"Sink", postgres.Sink},
	} {
		b.Run(way.name, func(b *testing.B) { benchmark(b, way.handler(newPool(b, server, benchSchema))) })
	}
}

func benchmark(b *testing.B, handle consumers.Handler) {
	body := fmt.Appendf(nil, `{"note":%q}`, strings.Repeat("x", 1013))
	var workers errgroup.Group
	b.ResetTimer()
	for worker := range benchWorkers {
		workers.Go(func() error {
			// benchWorkers divides benchResources, so a resource stays with one worker.
			for i := worker; i < b.N; i += benchWorkers {
				d := &consumers.Delivery{Consumer: "bench", Mode: consumers.Latest, Attempt: 1, Event: event.Event{
					Source: "shop", ID: fmt.Sprint("evt_", i), Type: "subscription.updated", Offset: uint64(i + 1),
					ResourceType: "subscription", ResourceID: fmt.Sprint("sub_", i%benchResources),
					Sequence: event.Sequence{Kind: event.Counter, Value: int64(i)}, ReceivedAt: time.Now(), Body: body,
				}}
				if err := settle(b.Context(), handle, d); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(b, workers.Wait())
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
}

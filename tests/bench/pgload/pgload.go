// Package pgload is the work that the Postgres benchmarks time: the events, and
// each way to apply them.
package pgload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/postgres"
	"github.com/bridge/bridge/event"
)

// Schema has the tables of every way but the sink, which makes its own.
const Schema = `CREATE TABLE processed (id text PRIMARY KEY, at timestamptz NOT NULL DEFAULT now());
	CREATE TABLE state (type text, id text, sequence bigint NOT NULL, body text NOT NULL, PRIMARY KEY (type, id))`

const (
	resources   = 10_000
	upsertState = `INSERT INTO state VALUES ($1, $2, $3, $4)
		ON CONFLICT (type, id) DO UPDATE SET sequence = excluded.sequence, body = excluded.body`
)

var body = fmt.Appendf(nil, `{"note":"%01013d"}`, 0)

// Event returns the nth of a series of 1 KiB events that go round 10,000 resources.
func Event(n int) event.Event {
	return event.Event{
		Source: "shop", ID: fmt.Sprint("evt_", n), Type: "subscription.updated",
		ResourceType: "subscription", ResourceID: fmt.Sprint("sub_", n%resources),
		Sequence: event.Sequence{Kind: event.Counter, Value: int64(n)}, Offset: uint64(n + 1), ReceivedAt: time.Now(), Body: body,
	}
}

// Way is one way to apply events.
type Way struct {
	Name    string
	Handler func(*pgxpool.Pool) consumers.Handler
	// Records is the table that gains a row for each event.
	Records string
}

var (
	// Plain is the way in Confirmo's guide: for each event, a transaction that
	// records its id, reads the last sequence and writes the new state.
	Plain = Way{"plain", plain, "processed"}
	// Ours make the same write as Plain. The sink also keeps every event's body.
	Ours = []Way{{"inbox", inbox, "bridge_inbox"}, {"batch-inbox", batchInbox, "bridge_inbox"}, {"sink", postgres.Sink, "bridge_events"}}
)

func plain(pool *pgxpool.Pool) consumers.Handler {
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
			return saveState(ctx, tx, d)
		})
	}
}

func inbox(pool *pgxpool.Pool) consumers.Handler { return postgres.Inbox(pool, saveState) }

func batchInbox(pool *pgxpool.Pool) consumers.Handler {
	return postgres.BatchInbox(pool, func(d *consumers.Delivery) ([]postgres.Statement, error) {
		return []postgres.Statement{{SQL: upsertState, Args: stateOf(d)}}, nil
	})
}

func saveState(ctx context.Context, tx pgx.Tx, d *consumers.Delivery) error {
	_, err := tx.Exec(ctx, upsertState, stateOf(d)...)
	return err
}

func stateOf(d *consumers.Delivery) []any {
	return []any{d.ResourceType, d.ResourceID, d.Sequence.Value, d.Body}
}

// Package postgres applies events to a Postgres database exactly once, with pgx.
//
// [Inbox] gives a handler a transaction. [BatchInbox] is faster, for a handler
// that only writes. [Sink] needs no handler: it keeps a table of events and a
// table of each resource's latest state.
//
// Give the pool more connections than the consumer's concurrency, so that slow
// events cannot take them all.
package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/internal/inbox"
)

// Handler does an event's writes in tx: returning nil commits, and an error or
// a panic rolls back. tx refuses Commit and Rollback; its Begin makes a savepoint.
type Handler func(ctx context.Context, tx pgx.Tx, d *consumers.Delivery) error

// Inbox returns a consumer's handler that calls handle in a READ COMMITTED
// transaction. The record of the event, the check of its sequence and handle's
// writes commit together or not at all, and handle is not called for an event
// that already took effect. The table bridge_inbox is created with the first event.
func Inbox(pool *pgxpool.Pool, handle Handler) consumers.Handler {
	return withTables(pool, []tables{inboxTables}, func(ctx context.Context, d *consumers.Delivery) error {
		return applyAlone(ctx, pool, d, func(tx pgx.Tx, d *consumers.Delivery) ([]Statement, error) {
			return nil, handle(ctx, tx, d)
		})
	})
}

// applyAlone runs one event in a transaction of its own. effect may write
// through the transaction, or return statements that travel with the commit.
func applyAlone(ctx context.Context, pool *pgxpool.Pool, d *consumers.Delivery,
	effect func(pgx.Tx, *consumers.Delivery) ([]Statement, error),
) error {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	tx := transaction{conn: conn}
	defer tx.close(ctx)

	records := []inbox.Record{inbox.RecordOf(d)}
	claims, err := tx.begin(ctx, records)
	if err != nil {
		return err
	}
	if !claims[0].locked {
		return tx.contest(ctx, records[0])
	}
	if d = inbox.Admit(d, claims[0].History); d == nil {
		return nil
	}
	writes, err := effect(tx.handed, d)
	if err != nil {
		return err
	}
	return tx.commit(ctx, records, writes)
}

var errInboxEndsTx = errors.New("the inbox ends the transaction: return nil to commit, or an error to roll back")

type handlerTx struct{ pgx.Tx }

func (handlerTx) Commit(context.Context) error   { return errInboxEndsTx }
func (handlerTx) Rollback(context.Context) error { return errInboxEndsTx }

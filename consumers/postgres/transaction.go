package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bridge/bridge/consumers/internal/inbox"
)

// transaction does the inbox's own work in two round trips, for any number of events.
type transaction struct {
	conn *pgxpool.Conn
	// handed is what a handler writes through, once begin has returned.
	handed pgx.Tx
}

// claim is an event's history, which holds only if its resource is locked.
type claim struct {
	locked bool
	inbox.History
}

// begin opens the transaction and claims each record's resource. It waits for no lock.
func (t *transaction) begin(ctx context.Context, records []inbox.Record, settings ...string) ([]claim, error) {
	claims := make([]claim, len(records))
	q, locks, columns := queriesFor(records)
	scan := func(into func(*claim) []any) func(pgx.Rows) error {
		return func(rows pgx.Rows) error {
			for i := 0; rows.Next(); i++ {
				if err := rows.Scan(into(&claims[i])...); err != nil {
					return err
				}
			}
			return rows.Err()
		}
	}
	var batch pgx.Batch
	// The history is read after the locks are taken, and only at this level does
	// it see what their last holder committed.
	batch.BeginTx(pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	for _, setting := range settings {
		batch.Queue(setting)
	}
	batch.Queue(q.tryLocks, locks).Query(scan(func(c *claim) []any { return []any{&c.locked, nil} }))
	batch.Queue(q.readHistories, columns...).Query(scan(func(c *claim) []any { return []any{&c.Recorded, &c.SameSequence, &c.Highest} }))
	results := t.conn.SendBatch(ctx, &batch)
	t.handed = handlerTx{results.Tx()}
	if err := results.Close(); err != nil {
		return nil, fmt.Errorf("read inbox: %w", err)
	}
	return claims, nil
}

// commit writes the records and the statements, and commits.
func (t *transaction) commit(ctx context.Context, records []inbox.Record, writes []Statement) error {
	if !t.open() {
		return errInboxEndsTx
	}
	var batch pgx.Batch
	q, _, columns := queriesFor(records)
	batch.Queue(q.writeRecords, columns...)
	for _, write := range writes {
		batch.Queue(write.SQL, write.Args...)
	}
	batch.Queue(`COMMIT`)
	if err := t.conn.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	return nil
}

// contest answers for a resource that another session has locked. A consumer
// runs one event of a resource at a time, so that session belongs to a copy that
// has been replaced. If the copy is frozen or its machine is gone, Postgres
// would keep its locks for hours, so a silent session is ended and rolled back.
func (t *transaction) contest(ctx context.Context, record inbox.Record) error {
	// This may be forbidden. The event then waits for the holder.
	_, _ = t.conn.Exec(ctx, evictHolder, lockOf(record))
	return inbox.Busy()
}

func (t *transaction) open() bool { return t.conn.Conn().PgConn().TxStatus() != 'I' }

// close rolls back whatever is not committed.
func (t *transaction) close(ctx context.Context) {
	if t.open() {
		_, _ = t.conn.Exec(ctx, `ROLLBACK`) // If this fails, Release closes the connection.
	}
	t.conn.Release()
}

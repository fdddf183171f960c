// Package sqlite applies events to a SQLite database exactly once, with the
// pure Go driver modernc.org/sqlite.
//
// [Inbox] gives a handler a transaction. [Sink] needs no handler: it keeps a
// table of events and a table of each resource's latest state.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/internal/inbox"
)

// Handler does an event's writes in tx, and neither commits nor rolls back:
// returning nil commits, and an error or a panic rolls back.
//
// SQLite has one writer, so every other event waits while it runs. Do slow work
// before calling the handler that [Inbox] returns.
type Handler func(ctx context.Context, tx *sql.Tx, d *consumers.Delivery) error

const (
	inboxSchema = `
		CREATE TABLE IF NOT EXISTS bridge_inbox (
			consumer      text NOT NULL,
			event_key     text NOT NULL,
			reapply       text NOT NULL,
			resource_key  text NOT NULL,
			sequence_kind integer NOT NULL,
			sequence      integer NOT NULL,
			applied_at    text NOT NULL DEFAULT CURRENT_TIMESTAMP,
			PRIMARY KEY (event_key, consumer, reapply)
		) WITHOUT ROWID;
		CREATE INDEX IF NOT EXISTS bridge_inbox_sequence
			ON bridge_inbox (resource_key, consumer, sequence_kind, sequence) WHERE sequence_kind <> 0;`

	ofResource  = `FROM bridge_inbox WHERE resource_key = $4 AND consumer = $1 AND sequence_kind = $5 AND sequence_kind <> 0`
	readHistory = `SELECT
		EXISTS (SELECT 1 FROM bridge_inbox WHERE event_key = $2 AND consumer = $1 AND $3 IN ('', reapply)),
		EXISTS (SELECT 1 ` + ofResource + ` AND sequence = $6),
		(SELECT max(sequence) ` + ofResource + `)`
	writeRecord = `INSERT INTO bridge_inbox (consumer, event_key, reapply, resource_key, sequence_kind, sequence)
		VALUES ($1, $2, $3, $4, $5, $6)`
)

// Inbox returns a consumer's handler that calls handle in a transaction. The
// record of the event, the check of its sequence and handle's writes commit
// together or not at all, and handle is not called for an event that already
// took effect. The table bridge_inbox is created with the first event.
//
// db should come from [Open], or have its settings.
func Inbox(db *sql.DB, handle Handler) consumers.Handler { return newInbox(db, inboxSchema, handle) }

func newInbox(db *sql.DB, schema string, handle Handler) consumers.Handler {
	create := func(ctx context.Context) error {
		_, err := db.ExecContext(ctx, schema)
		return err
	}
	run := inbox.WithSchema(create, func(ctx context.Context, d *consumers.Delivery) error {
		return apply(ctx, db, d, handle)
	})
	return func(ctx context.Context, d *consumers.Delivery) error {
		err := run(ctx, d)
		if failure, ok := errors.AsType[*sqlite.Error](err); ok && failure.Code()&0xff == codes.SQLITE_BUSY {
			return inbox.Busy()
		}
		return err
	}
}

func apply(ctx context.Context, db *sql.DB, d *consumers.Delivery, handle Handler) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("begin: %w", err)
	}
	defer tx.Rollback() //nolint:errcheck // It does nothing after a commit.

	r := inbox.RecordOf(d)
	record := []any{r.Consumer, r.EventKey, r.Reapply, r.ResourceKey, r.Sequence.Kind, r.Sequence.Value}
	var h inbox.History
	if err := tx.QueryRowContext(ctx, readHistory, record...).Scan(&h.Recorded, &h.SameSequence, &h.Highest); err != nil {
		return fmt.Errorf("read inbox: %w", err)
	}
	if d = inbox.Admit(d, h); d == nil {
		return nil
	}
	// The record goes first, so that even a handler that commits cannot part
	// its writes from it.
	if _, err := tx.ExecContext(ctx, writeRecord, record...); err != nil {
		return fmt.Errorf("write inbox: %w", err)
	}
	if err := handle(ctx, tx, d); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	return nil
}

package postgres

import (
	"context"
	"fmt"
	"hash/fnv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bridge/bridge/consumers/internal/inbox"
)

const (
	// The history is read after the locks are taken, and only at this level does
	// it see what their last holder committed.
	begin = `BEGIN ISOLATION LEVEL READ COMMITTED`

	// lockID mixes in the table, so that inboxes in two schemas share no lock.
	lockID = `(lock # 'bridge_inbox'::regclass::oid::bigint)`

	// An event is acknowledged after its commit, so the commit must be on disk
	// even where the server's default is not to wait.
	tryLocks = `SELECT pg_try_advisory_xact_lock(` + lockID + `),
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
		FROM unnest((SELECT $1::bigint[])) lock`

	// A subquery hides an array's length, which would make Postgres plan every call anew.
	newRecords = `unnest((SELECT $1::text[]), (SELECT $2::text[]), (SELECT $3::text[]), (SELECT $4::text[]),
		(SELECT $5::smallint[]), (SELECT $6::bigint[]))
		AS new (consumer, event_key, reapply, resource_key, sequence_kind, sequence)`
	ofResource = `FROM bridge_inbox WHERE resource_key = new.resource_key AND consumer = new.consumer
		AND sequence_kind = new.sequence_kind AND sequence_kind <> 0`
	// With EXISTS, Postgres may choose to hash the whole table.
	readHistories = `SELECT
		(SELECT true FROM bridge_inbox WHERE event_key = new.event_key AND consumer = new.consumer
			AND new.reapply IN ('', reapply) LIMIT 1) IS NOT NULL,
		(SELECT true ` + ofResource + ` AND sequence = new.sequence LIMIT 1) IS NOT NULL,
		(SELECT sequence ` + ofResource + ` ORDER BY sequence DESC LIMIT 1)
		FROM ` + newRecords
	writeRecords = `INSERT INTO bridge_inbox (consumer, event_key, reapply, resource_key, sequence_kind, sequence)
		SELECT * FROM ` + newRecords

	evictHolder = `SELECT pg_terminate_backend(pid)
		FROM pg_locks JOIN pg_stat_activity USING (pid), CAST($1 AS bigint) lock
		WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = ` + lockID + `
			AND datname = current_database() AND wait_event = 'ClientRead' AND state_change < now() - interval '2 s'`
)

// transaction does the inbox's own work in two round trips, for any number of events.
type transaction struct{ conn *pgxpool.Conn }

// claim is an event's history, which holds only if its resource is locked.
type claim struct {
	locked bool
	inbox.History
}

// begin opens the transaction and claims each record's resource. It waits for no lock.
func (t transaction) begin(ctx context.Context, records []inbox.Record, settings ...string) ([]claim, error) {
	claims, locks := make([]claim, len(records)), make([]int64, len(records))
	for i, record := range records {
		locks[i] = lockOf(record)
	}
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
	batch.Queue(begin)
	for _, setting := range settings {
		batch.Queue(setting)
	}
	batch.Queue(tryLocks, locks).Query(scan(func(c *claim) []any { return []any{&c.locked, nil} }))
	batch.Queue(readHistories, columns(records)...).Query(scan(func(c *claim) []any { return []any{&c.Recorded, &c.SameSequence, &c.Highest} }))
	if err := t.conn.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, fmt.Errorf("read inbox: %w", err)
	}
	return claims, nil
}

// commit writes the records and the statements, and commits.
func (t transaction) commit(ctx context.Context, records []inbox.Record, writes []Statement) error {
	if !t.open() {
		return errInboxEndsTx
	}
	var batch pgx.Batch
	batch.Queue(writeRecords, columns(records)...)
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
func (t transaction) contest(ctx context.Context, record inbox.Record) error {
	// This may be forbidden. The event then waits for the holder.
	_, _ = t.conn.Exec(ctx, evictHolder, lockOf(record))
	return inbox.Busy()
}

func (t transaction) open() bool { return t.conn.Conn().PgConn().TxStatus() != 'I' }

// close rolls back whatever is not committed.
func (t transaction) close(ctx context.Context) {
	if t.open() {
		_, _ = t.conn.Exec(ctx, `ROLLBACK`) // If this fails, Release closes the connection.
	}
	t.conn.Release()
}

func lockOf(record inbox.Record) int64 {
	hash := fnv.New64a()
	hash.Write([]byte(record.ResourceKey + record.Consumer))
	return int64(hash.Sum64())
}

// columns returns the parameters of the SQL in newRecords.
func columns(records []inbox.Record) []any {
	n := len(records)
	consumers, eventKeys, reapplies, resourceKeys := make([]string, n), make([]string, n), make([]string, n), make([]string, n)
	kinds, sequences := make([]int16, n), make([]int64, n)
	for i, r := range records {
		consumers[i], eventKeys[i], reapplies[i], resourceKeys[i] = r.Consumer, r.EventKey, r.Reapply, r.ResourceKey
		kinds[i], sequences[i] = int16(r.Sequence.Kind), r.Sequence.Value
	}
	return []any{consumers, eventKeys, reapplies, resourceKeys, kinds, sequences}
}

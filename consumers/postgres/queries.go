package postgres

import (
	"hash/fnv"

	"github.com/bridge/bridge/consumers/internal/inbox"
)

const (
	// lockID mixes in the table, so that inboxes in two schemas share no lock.
	lockID = `(lock # 'bridge_inbox'::regclass::oid::bigint)`

	evictHolder = `SELECT pg_terminate_backend(pid)
		FROM pg_locks JOIN pg_stat_activity USING (pid), CAST($1 AS bigint) lock
		WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = ` + lockID + `
			AND datname = current_database() AND wait_event = 'ClientRead' AND state_change < now() - interval '2 s'`
)

// queries are the inbox's own SQL. Each has one row for each record.
type queries struct{ tryLocks, readHistories, writeRecords string }

var (
	// Unpacking arrays costs Postgres more than the rest of one record's work.
	forOne = queriesFrom(`(VALUES ($1::bigint))`, `(VALUES ($1::text, $2::text, $3::text, $4::text, $5::smallint, $6::bigint))`)
	// A subquery hides an array's length, which would make Postgres plan every call anew.
	forMany = queriesFrom(`unnest((SELECT $1::bigint[]))`, `unnest((SELECT $1::text[]), (SELECT $2::text[]),
		(SELECT $3::text[]), (SELECT $4::text[]), (SELECT $5::smallint[]), (SELECT $6::bigint[]))`)
)

// queriesFrom takes the SQL that makes rows of the parameters.
func queriesFrom(locks, records string) queries {
	const (
		columns    = `(consumer, event_key, reapply, resource_key, sequence_kind, sequence)`
		ofResource = `FROM bridge_inbox WHERE resource_key = new.resource_key AND consumer = new.consumer
			AND sequence_kind = new.sequence_kind AND sequence_kind <> 0`
	)
	records += ` AS new ` + columns
	return queries{
		// An event is acknowledged after its commit, so the commit must be on disk
		// even where the server's default is not to wait.
		tryLocks: `SELECT pg_try_advisory_xact_lock(` + lockID + `),
			CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
			FROM ` + locks + ` AS wanted (lock)`,
		// With EXISTS, Postgres may choose to hash the whole table.
		readHistories: `SELECT
			(SELECT true FROM bridge_inbox WHERE event_key = new.event_key AND consumer = new.consumer
				AND new.reapply IN ('', reapply) LIMIT 1) IS NOT NULL,
			(SELECT true ` + ofResource + ` AND sequence = new.sequence LIMIT 1) IS NOT NULL,
			(SELECT sequence ` + ofResource + ` ORDER BY sequence DESC LIMIT 1)
			FROM ` + records,
		writeRecords: `INSERT INTO bridge_inbox ` + columns + ` SELECT * FROM ` + records,
	}
}

// queriesFor returns the queries that suit the records, the parameter of
// tryLocks, and those of the other two.
func queriesFor(records []inbox.Record) (q queries, locks any, columns []any) {
	n := len(records)
	if n == 1 {
		r := records[0]
		return forOne, lockOf(r), []any{r.Consumer, r.EventKey, r.Reapply, r.ResourceKey, int16(r.Sequence.Kind), r.Sequence.Value}
	}
	consumers, eventKeys, reapplies, resourceKeys := make([]string, n), make([]string, n), make([]string, n), make([]string, n)
	ids, kinds, sequences := make([]int64, n), make([]int16, n), make([]int64, n)
	for i, r := range records {
		consumers[i], eventKeys[i], reapplies[i], resourceKeys[i] = r.Consumer, r.EventKey, r.Reapply, r.ResourceKey
		ids[i], kinds[i], sequences[i] = lockOf(r), int16(r.Sequence.Kind), r.Sequence.Value
	}
	return forMany, ids, []any{consumers, eventKeys, reapplies, resourceKeys, kinds, sequences}
}

func lockOf(record inbox.Record) int64 {
	hash := fnv.New64a()
	hash.Write([]byte(record.ResourceKey + record.Consumer))
	return int64(hash.Sum64())
}

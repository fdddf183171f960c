//go:build linux

package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/postgres"
	"github.com/bridge/bridge/internal/pgtest"
	"github.com/bridge/bridge/tests/faults/history"
)

// effects has no unique key, and gets a row whenever an event takes effect.
// The SQL sink's own table would swallow a repeat, so a trigger looks first.
const schema = `
	CREATE TABLE effects (
		number bigserial, consumer text, id text, stream_offset bigint, body_sum bytea, stale boolean,
		began timestamptz DEFAULT clock_timestamp(), ended timestamptz DEFAULT clock_timestamp(),
		resource text CONSTRAINT failing CHECK (NOT starts_with(resource, '` + failingPrefix + `')));
	CREATE FUNCTION record() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO effects (consumer, id, stream_offset, body_sum, resource, stale)
			VALUES (new.consumer, new.id, new.stream_offset, sha256(convert_to(new.body, 'UTF8')), new.resource_id, new.stale);
		RETURN new;
	END $$;
	CREATE TRIGGER record BEFORE INSERT ON bridge_events FOR EACH ROW EXECUTE FUNCTION record()`

// database is the merchant's Postgres.
type database struct{ *pgtest.Server }

func startDatabase(ctx context.Context) (*database, error) {
	server, err := pgtest.Start("fsync=off") // it crashes, but never loses power
	if err != nil {
		return nil, err
	}
	d := &database{server}
	err = d.use(ctx, func(pool *pgxpool.Pool) error {
		// The sink creates its tables with its first event.
		if err := postgres.Sink(pool)(ctx, &consumers.Delivery{Consumer: "setup"}); err != nil {
			return err
		}
		_, err := pool.Exec(ctx, schema)
		return err
	})
	if err != nil {
		d.close()
	}
	return d, err
}

func (d *database) close() { _ = d.Close() }

func (d *database) use(ctx context.Context, f func(*pgxpool.Pool) error) error {
	pool, err := pgxpool.New(ctx, d.URL())
	if err != nil {
		return err
	}
	defer pool.Close()
	return f(pool)
}

func (d *database) restart(crash bool, downtime time.Duration) error {
	if crash {
		d.Crash()
	}
	d.Stop()
	time.Sleep(downtime)
	return d.Restart()
}

// release lets the events of the failing resources in.
func (d *database) release(ctx context.Context) error {
	return d.use(ctx, func(pool *pgxpool.Pool) error {
		_, err := pool.Exec(ctx, `ALTER TABLE effects DROP CONSTRAINT failing`)
		return err
	})
}

func (d *database) callsOf(ctx context.Context, consumer string) (calls []history.Call, err error) {
	err = d.use(ctx, func(pool *pgxpool.Pool) error {
		rows, _ := pool.Query(ctx, `SELECT id, stream_offset, body_sum, stale, began, ended FROM effects WHERE consumer = $1 ORDER BY number`, consumer)
		calls, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (history.Call, error) {
			call := history.Call{Outcome: history.Applied}
			var sum []byte
			err := row.Scan(&call.ID, &call.Offset, &sum, &call.Stale, &call.At, &call.Ended)
			call.Body = history.DigestOfSum(sum)
			return call, err
		})
		return err
	})
	return calls, err
}

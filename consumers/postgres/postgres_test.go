package postgres_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync/atomic"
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

// What SQLite does too is tested in consumers/internal/inbox.

func newPool(tb testing.TB, server *pgtest.Server, schema string) *pgxpool.Pool {
	url, err := server.NewDatabase(tb.Context())
	require.NoError(tb, err)
	pool, err := pgxpool.New(tb.Context(), url+"&pool_max_conns=17")
	require.NoError(tb, err)
	tb.Cleanup(pool.Close)
	_, err = pool.Exec(tb.Context(), schema)
	require.NoError(tb, err)
	return pool
}

// settle calls handle again after each snooze, as the runtime does.
func settle(ctx context.Context, handle consumers.Handler, d *consumers.Delivery) error {
	for {
		err := handle(ctx, d)
		snooze, snoozed := errors.AsType[*consumers.SnoozeError](err)
		if !snoozed {
			return err
		}
		time.Sleep(snooze.Delay)
	}
}

const (
	effectsTable = `CREATE TABLE effects (id text CHECK (id <> 'refused'), tx xid8 DEFAULT pg_current_xact_id())`
	addEffect    = `INSERT INTO effects VALUES ($1)`
)

func delivery(id string) *consumers.Delivery {
	return &consumers.Delivery{Consumer: "ledger", Attempt: 1, Event: event.Event{Source: "shop", ID: id}}
}

func count(t *testing.T, pool *pgxpool.Pool, what string) (n int) {
	require.NoError(t, pool.QueryRow(t.Context(), `SELECT `+what+` FROM effects`).Scan(&n))
	return n
}

// inbox returns a handler that adds an effect and then calls after.
func inbox(pool *pgxpool.Pool, after func(pgx.Tx) error) consumers.Handler {
	return postgres.Inbox(pool, func(ctx context.Context, tx pgx.Tx, d *consumers.Delivery) error {
		if _, err := tx.Exec(ctx, addEffect, d.ID); err != nil {
			return err
		}
		return after(tx)
	})
}

func succeed(pgx.Tx) error { return nil }

type panickingValue struct{}

func (panickingValue) Value() (driver.Value, error) { panic("bug") }

func batchInbox(pool *pgxpool.Pool) consumers.Handler {
	return postgres.BatchInbox(pool, func(d *consumers.Delivery) ([]postgres.Statement, error) {
		writes := []postgres.Statement{{SQL: addEffect, Args: []any{d.ID}}}
		switch d.ID {
		case "blocked":
			writes = append(writes, postgres.Statement{SQL: `SELECT pg_advisory_xact_lock(1)`})
		case "panics":
			writes = append(writes, postgres.Statement{SQL: addEffect, Args: []any{panickingValue{}}})
		}
		return writes, nil
	})
}

// load settles 200 events on 8 workers.
func load(ctx context.Context, handle consumers.Handler) error {
	var workers errgroup.Group
	workers.SetLimit(8)
	for i := range 200 {
		workers.Go(func() error { return settle(ctx, handle, delivery(fmt.Sprint(i))) })
	}
	return workers.Wait()
}

func TestInbox(t *testing.T) {
	t.Parallel()
	server := pgtest.New(t, "synchronous_commit=off", "default_transaction_isolation=serializable", "max_connections=200")
	for name, test := range map[string]func(*testing.T, *pgxpool.Pool){
		"a frozen process is rolled back and holds up nothing": testFrozenProcess,
		"a handler cannot part its writes from the record":     testHandlerCannotEndTheTransaction,
		"unsafe server defaults are overridden":                testServerDefaults,
		"waiting events share commits":                         testSharedCommits,
		"a bad or slow event spoils no other":                  testBadMembers,
		"a role needs no right to create tables":               testLimitedRole,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newPool(t, server, effectsTable))
		})
	}
}

func testFrozenProcess(t *testing.T, pool *pgxpool.Pool) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	frozen := inbox(pool, func(pgx.Tx) error {
		require.NoError(t, settle(ctx, batchInbox(pool), delivery("other")))
		require.NoError(t, settle(ctx, batchInbox(pool), delivery("held")))
		return nil
	})
	require.ErrorContains(t, frozen(ctx, delivery("held")), "commit")
	require.Equal(t, 2, count(t, pool, `count(*)`))
}

func testHandlerCannotEndTheTransaction(t *testing.T, pool *pgxpool.Pool) {
	ctx := t.Context()
	for _, misuse := range []func(pgx.Tx) error{
		func(tx pgx.Tx) error { return tx.Commit(ctx) },
		func(tx pgx.Tx) error { return tx.Rollback(ctx) },
		func(tx pgx.Tx) error { _, err := tx.Exec(ctx, `ROLLBACK`); return err },
		func(tx pgx.Tx) error { _, _ = tx.Exec(ctx, addEffect, "refused"); return nil },
	} {
		require.Error(t, settle(ctx, inbox(pool, misuse), delivery("a")))
		require.Zero(t, count(t, pool, `count(*)`))
	}
	require.NoError(t, settle(ctx, inbox(pool, func(tx pgx.Tx) error {
		require.Error(t, pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error {
			_, err := savepoint.Exec(ctx, addEffect, "refused")
			return err
		}))
		return nil
	}), delivery("a")))
	require.Equal(t, 1, count(t, pool, `count(*)`))
}

func testServerDefaults(t *testing.T, pool *pgxpool.Pool) {
	var settings string
	require.NoError(t, inbox(pool, func(tx pgx.Tx) error {
		return tx.QueryRow(t.Context(), `SELECT current_setting('synchronous_commit') || ' ' || current_setting('transaction_isolation')`).Scan(&settings)
	})(t.Context(), delivery("a")))
	require.Equal(t, "on read committed", settings)
}

func testSharedCommits(t *testing.T, pool *pgxpool.Pool) {
	require.NoError(t, load(t.Context(), batchInbox(pool)))
	require.Equal(t, 200, count(t, pool, `count(*)`))
	require.Less(t, count(t, pool, `count(DISTINCT tx)`), 150)
}

func testBadMembers(t *testing.T, pool *pgxpool.Pool) {
	ctx, handle := t.Context(), batchInbox(pool)
	blocker, err := pool.Begin(ctx)
	require.NoError(t, err)
	defer blocker.Rollback(ctx) //nolint:errcheck // It is for a test that fails early.
	_, err = blocker.Exec(ctx, `SELECT pg_advisory_xact_lock(1)`)
	require.NoError(t, err)

	var bad errgroup.Group
	var loaded atomic.Bool
	bad.Go(func() error { return settle(ctx, handle, delivery("blocked")) })
	bad.Go(func() error {
		for !loaded.Load() {
			if settle(ctx, handle, delivery("refused")) == nil {
				return errors.New("the refused event succeeded")
			}
		}
		return nil
	})
	err = load(ctx, handle)
	loaded.Store(true)
	require.NoError(t, err)
	require.Panics(t, func() { _ = settle(ctx, handle, delivery("panics")) })
	require.Equal(t, 200, count(t, pool, `count(*)`))

	require.NoError(t, blocker.Rollback(ctx))
	require.NoError(t, bad.Wait())
	require.Equal(t, 201, count(t, pool, `count(*)`))
}

func testLimitedRole(t *testing.T, pool *pgxpool.Pool) {
	require.NoError(t, inbox(pool, succeed)(t.Context(), delivery("a")))
	_, err := pool.Exec(t.Context(), `CREATE ROLE app LOGIN; GRANT SELECT, INSERT ON bridge_inbox, effects TO app`)
	require.NoError(t, err)
	config := pool.Config()
	config.ConnConfig.User = "app"
	limited, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	defer limited.Close()
	require.NoError(t, inbox(limited, succeed)(t.Context(), delivery("b")))
}

func TestEffectsHappenOnceThroughACrashOfTheServer(t *testing.T) {
	t.Parallel()
	server := pgtest.New(t, "synchronous_commit=off")
	pool := newPool(t, server, `SET LOCAL synchronous_commit = on;`+effectsTable)
	handle := batchInbox(pool)
	var done atomic.Int32
	require.NoError(t, load(t.Context(), func(ctx context.Context, d *consumers.Delivery) error {
		if handle(ctx, d) != nil {
			return consumers.Snooze(10 * time.Millisecond)
		}
		if done.Add(1) != 100 {
			return nil
		}
		server.Crash()
		return server.Restart()
	}))
	pool.Reset()
	require.Equal(t, 200, count(t, pool, `count(*)`))
	require.Equal(t, 200, count(t, pool, `count(DISTINCT id)`))
}

package inbox_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/postgres"
	"github.com/bridge/bridge/consumers/sqlite"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/pgtest"
)

// server is shared by the tests, each of which has a database of its own.
var server *pgtest.Server

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == childArg {
		runChild(os.Args[2], os.Args[3], os.Args[4], os.Args[5])
	}
	var err error
	if server, err = pgtest.Start("max_connections=500"); err == nil {
		defer server.Close()
	} else if !errors.Is(err, pgtest.ErrMissing) {
		panic(err)
	}
	m.Run()
}

const (
	inboxOfSQLite   = "sqlite.Inbox"
	inboxOfPostgres = "postgres.Inbox"
	batchOfPostgres = "postgres.BatchInbox"
)

// process is what one process holds: a pool, and handlers on it.
type process struct {
	db   *sql.DB
	sink consumers.Handler
	// inbox returns a handler that adds a row to the table effects and then calls after.
	inbox func(after func() error) consumers.Handler
	close func()
}

const addEffect = `INSERT INTO effects (consumer, id) VALUES ($1, $2)`

// effectOf is the event's id, with a mark if the handler saw it as stale.
func effectOf(d *consumers.Delivery) []any {
	if d.Stale {
		return []any{d.Consumer, d.ID + " stale"}
	}
	return []any{d.Consumer, d.ID}
}

func connect(backend, address string) (*process, error) {
	if backend == inboxOfSQLite {
		db, err := sqlite.Open(address)
		inbox := func(after func() error) consumers.Handler {
			return sqlite.Inbox(db, func(ctx context.Context, tx *sql.Tx, d *consumers.Delivery) error {
				_, err := tx.ExecContext(ctx, addEffect, effectOf(d)...)
				return errors.Join(err, after())
			})
		}
		return &process{db, sqlite.Sink(db), inbox, func() { db.Close() }}, err
	}
	pool, err := pgxpool.New(context.Background(), address)
	inbox := func(after func() error) consumers.Handler {
		if backend == batchOfPostgres {
			return postgres.BatchInbox(pool, func(d *consumers.Delivery) ([]postgres.Statement, error) {
				return []postgres.Statement{{SQL: addEffect, Args: effectOf(d)}}, after()
			})
		}
		return postgres.Inbox(pool, func(ctx context.Context, tx pgx.Tx, d *consumers.Delivery) error {
			_, err := tx.Exec(ctx, addEffect, effectOf(d)...)
			return errors.Join(err, after())
		})
	}
	return &process{stdlib.OpenDBFromPool(pool), postgres.Sink(pool), inbox, pool.Close}, err
}

func succeed() error { return nil }

// database is a new database with an empty table effects, and one process on it.
type database struct {
	*process
	t                *testing.T
	backend, address string
}

func onEveryInbox(t *testing.T, test func(*testing.T, *database)) {
	onBackends(t, test, inboxOfSQLite, inboxOfPostgres, batchOfPostgres)
}

func onEveryDatabase(t *testing.T, test func(*testing.T, *database)) {
	onBackends(t, test, inboxOfSQLite, inboxOfPostgres)
}

func onBackends(t *testing.T, test func(*testing.T, *database), backends ...string) {
	t.Parallel()
	for _, backend := range backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			d := &database{t: t, backend: backend, address: filepath.Join(t.TempDir(), "my #1 100%.db")}
			counter := "integer"
			if backend != inboxOfSQLite {
				pgtest.Require(t)
				var err error
				d.address, err = server.NewDatabase(t.Context())
				require.NoError(t, err)
				counter = "serial"
			}
			d.process = d.another()
			d.exec(`CREATE TABLE effects (n ` + counter + ` PRIMARY KEY, consumer text, id text CHECK (id <> 'refused'))`)
			test(t, d)
		})
	}
}

func (d *database) another() *process {
	p, err := connect(d.backend, d.address)
	require.NoError(d.t, err)
	d.t.Cleanup(p.close)
	return p
}

func (d *database) exec(query string) {
	_, err := d.db.Exec(query)
	require.NoError(d.t, err)
}

// column returns the query's one column as text.
func (d *database) column(query string, args ...any) []string {
	rows, err := d.db.Query(query, args...)
	require.NoError(d.t, err)
	defer rows.Close()
	var values []string
	for rows.Next() {
		var value string
		require.NoError(d.t, rows.Scan(&value))
		values = append(values, value)
	}
	require.NoError(d.t, rows.Err())
	return values
}

func (d *database) effects() []string { return d.column(`SELECT id FROM effects ORDER BY n`) }

// settle calls handle again after each snooze, as the runtime does.
func settle(ctx context.Context, handle consumers.Handler, d *consumers.Delivery) error {
	for {
		err := handle(ctx, d)
		if _, snoozed := errors.AsType[*consumers.SnoozeError](err); !snoozed {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func deliver(t *testing.T, handle consumers.Handler, deliveries ...*consumers.Delivery) {
	t.Helper()
	for _, d := range deliveries {
		require.NoError(t, settle(t.Context(), handle, d))
	}
}

// delivery reads an id such as "a7" or "a7 again" as counter 7 of resource a.
// An id such as "a" or "a again" has no sequence.
func delivery(mode consumers.Mode, id string) *consumers.Delivery {
	e := event.Event{Source: "shop", ID: id, Type: "changed", ResourceType: "order", ResourceID: id[:1], Body: []byte(id)}
	name, _, _ := strings.Cut(id, " ")
	if _, err := fmt.Sscan(name[1:], &e.Sequence.Value); err == nil {
		e.Sequence.Kind = event.Counter
	}
	return &consumers.Delivery{Event: e, Consumer: "ledger", Mode: mode, Attempt: 1}
}

func deliveries(mode consumers.Mode, ids ...string) (all []*consumers.Delivery) {
	for _, id := range ids {
		all = append(all, delivery(mode, id))
	}
	return all
}

func reapplied(d *consumers.Delivery, order string) *consumers.Delivery {
	again := *d
	again.Replay, again.Reapply, again.ReplayID = true, true, order
	return &again
}

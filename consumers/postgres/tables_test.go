package postgres

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/pgtest"
)

func TestLosingTheRaceToCreateTablesWaitsForNoHandler(t *testing.T) {
	t.Parallel()
	server := pgtest.New(t)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	url, err := server.NewDatabase(ctx)
	require.NoError(t, err)
	pool, err := pgxpool.New(ctx, url)
	require.NoError(t, err)
	defer pool.Close()
	winner, err := pgx.Connect(ctx, url)
	require.NoError(t, err)
	defer winner.Close(ctx)
	run := func(sql string) {
		_, err := winner.Exec(ctx, sql)
		require.NoError(t, err)
	}

	run(`SELECT pg_advisory_lock(hashtext('bridge tables'))`)
	lost := make(chan error, 1)
	go func() { lost <- inboxTables.create(ctx, pool) }()
	for waiting := false; !waiting; {
		require.NoError(t, winner.QueryRow(ctx, `SELECT count(*) > 0 FROM pg_locks WHERE NOT granted`).Scan(&waiting))
	}
	run(inboxTables.schema)
	run(`BEGIN; LOCK bridge_inbox IN ROW EXCLUSIVE MODE; SELECT pg_advisory_unlock_all()`)
	require.NoError(t, <-lost)
}

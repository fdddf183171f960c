package postgres_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/pgtest"
)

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

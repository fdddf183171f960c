package pgtest_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/pgtest"
)

func TestCommitsAreSyncedAndSurviveACrash(t *testing.T) {
	server := pgtest.New(t)
	conn, err := pgx.Connect(t.Context(), server.URL())
	require.NoError(t, err)
	_, err = conn.Exec(t.Context(), `CREATE TABLE kept AS SELECT current_setting('fsync') AS fsync`)
	require.NoError(t, err)

	server.Crash()
	require.Error(t, conn.Ping(t.Context()))
	require.NoError(t, server.Restart())

	conn, err = pgx.Connect(t.Context(), server.URL())
	require.NoError(t, err)
	defer conn.Close(t.Context())
	var fsync string
	require.NoError(t, conn.QueryRow(t.Context(), `SELECT fsync FROM kept`).Scan(&fsync))
	require.Equal(t, "on", fsync)
}

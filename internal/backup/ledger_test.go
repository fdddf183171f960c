package backup_test

import (
	"context"
	"path/filepath"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/backup"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

func saved(t *testing.T, store *stream.Store) *backup.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), "backup")
	_, err := backup.Save(t.Context(), store, path, backup.Options{})
	require.NoError(t, err)
	file, err := backup.Open(t.Context(), path, nil)
	require.NoError(t, err)
	t.Cleanup(file.Close)
	return file
}

func requireNoLosses(t *testing.T, store *stream.Store) {
	t.Helper()
	require.NoError(t, store.Audit(t.Context()))
	require.Empty(t, store.Ledger().Last().Losses())
}

// beforeKept runs a function when a backup has copied the ledger, and no more.
type beforeKept struct {
	jetstream.JetStream
	run func()
}

func (b beforeKept) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	if name == stream.KeptName {
		b.run()
	}
	return b.JetStream.Stream(ctx, name)
}

func TestADropDuringABackupIsNoLossAfterARestore(t *testing.T) {
	t.Parallel()
	from, to, ctx := streamtest.New(t), streamtest.New(t), t.Context()
	for _, id := range []string{"a", "b", "c"} {
		require.NoError(t, from.Quarantine(ctx, event.Quarantined{Source: "shop", Reason: event.Malformed, ID: id}))
	}
	store, err := stream.Open(ctx, beforeKept{from.Dial().JetStream(), sync.OnceFunc(func() { require.NoError(t, from.DropQuarantined(ctx, 2)) })})
	require.NoError(t, err)
	file := saved(t, store)
	require.EqualValues(t, 2, file.Quarantined)
	require.NoError(t, file.Restore(ctx, backup.Target{JetStream: to.Dial().JetStream()}))
	requireNoLosses(t, to.Store)
}

func TestAnAuditDuringAFailedRestoreLeavesTheStoreEmpty(t *testing.T) {
	t.Parallel()
	from, to := streamtest.New(t), streamtest.New(t)
	from.AppendNumbered(1, 3000)
	require.NoError(t, from.RecordMarks(t.Context()))
	file := saved(t, from.Store)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.Error(t, file.Restore(ctx, backup.Target{JetStream: to.Dial().JetStream(), Progress: func(uint64, uint64) {
		require.Error(t, to.Resume(t.Context(), 3000))
		cancel()
	}}))
	requireNoLosses(t, to.Store)
	require.NoError(t, file.Restore(t.Context(), backup.Target{JetStream: to.Dial().JetStream()}))
}

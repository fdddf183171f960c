package embedded

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/stream"
)

// The link relies on where nats-server stages, so this also guards its upgrades.
func TestBatchesAreStagedInMemoryAndLeaveNothing(t *testing.T) {
	if _, err := os.Stat(sharedMemory); err != nil {
		t.Skip("this system has no " + sharedMemory)
	}
	s, err := Start(t.Context(), Options{Dir: t.TempDir()})
	require.NoError(t, err)
	defer s.Close()
	js, err := s.Connect()
	require.NoError(t, err)
	defer js.Conn().Close()
	store, err := s.Provision(t.Context(), js, stream.Settings{})
	require.NoError(t, err)
	appendBatch := func(round int) {
		events := make([]event.Event, 10)
		for i := range events {
			events[i] = event.Event{Source: "s", ID: fmt.Sprint(round, i)}
		}
		receipts, err := store.AppendAll(t.Context(), events)
		require.NoError(t, err)
		require.Equal(t, event.Receipt{Outcome: event.Stored, Offset: uint64(10 * round)}, receipts[9])
	}

	target, err := os.Readlink(s.staging.link)
	require.NoError(t, err)
	longAgo := time.Unix(1, 0)
	require.NoError(t, os.Chtimes(target, longAgo, longAgo))

	// Another server clears what a crash left, but not a folder in use.
	orphan, err := os.MkdirTemp(sharedMemory, stagingPrefix)
	require.NoError(t, err)
	require.NoError(t, os.Chtimes(orphan, longAgo, longAgo))
	newStaging(datadir.Dir(t.TempDir())).close()
	require.NoDirExists(t, orphan)

	appendBatch(1)
	info, err := os.Stat(target)
	require.NoError(t, err)
	require.True(t, info.ModTime().After(longAgo), "the server did not stage in the linked folder")
	require.Equal(t, os.FileMode(0o700), info.Mode().Perm())

	// Something may clear shared memory under a running bridge.
	require.NoError(t, os.RemoveAll(target))
	appendBatch(2)

	require.NoError(t, os.Mkdir(target, 0o700))
	s.Close()
	require.NoDirExists(t, target)
	require.NoFileExists(t, s.staging.link)
}

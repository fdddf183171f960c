package storage

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

func configWith(t *testing.T, streamSettings string) *conf.Config {
	path := filepath.Join(t.TempDir(), "bridge.yaml")
	require.NoError(t, os.WriteFile(path, []byte("nats: {listen: '127.0.0.1:0'}\nstream: {"+streamSettings+"}\n"), 0o600))
	config, err := conf.LoadStore(path)
	require.NoError(t, err)
	return config
}

func serving(t *testing.T, config *conf.Config) *Storage {
	s, err := ForServe(t.Context(), config, zerolog.Nop())
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

func requireRefused(t *testing.T, store *stream.Store, reason string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	_, err := store.Append(ctx, streamtest.Numbered(1))
	require.ErrorContains(t, err, reason)
	require.ErrorContains(t, store.Quarantine(ctx, event.Quarantined{Source: "s", Reason: event.Conflict}), reason)
}

func dial(t *testing.T, config *conf.Config) *stream.Store {
	store, err := stream.DialDir(t.Context(), config.DataDir)
	require.NoError(t, err)
	t.Cleanup(store.Close)
	return store
}

func TestEveryWayIntoTheStorePassesTheGuard(t *testing.T) {
	t.Parallel()
	config := configWith(t, "min_free_disk: 1000TiB")
	asCommand := func() {
		command, err := ForCommand(t.Context(), config)
		require.NoError(t, err)
		defer command.Close()
		requireRefused(t, command.Store, ErrDiskFull.Error())
	}
	asCommand()
	requireRefused(t, serving(t, config).Store, ErrDiskFull.Error())
	asCommand()
	requireRefused(t, dial(t, config), ErrDiskFull.Error())
}

func TestAnotherProcessGivesItsRoomBack(t *testing.T) {
	t.Parallel()
	config := configWith(t, "")
	s := serving(t, config)
	_, err := dial(t, config).Append(t.Context(), streamtest.Numbered(1))
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		s.guard.mu.Lock()
		defer s.guard.mu.Unlock()
		return s.guard.writing == 0
	}, 10*time.Second, time.Millisecond)
}

func TestAWedgedServerIsSentNoWrites(t *testing.T) {
	t.Parallel()
	config := configWith(t, "max_bytes: 120000") // which makes blocks small
	s := serving(t, config)
	s.stopWatching() // or it would restart the server

	// The second block cannot be created.
	require.NoError(t, os.MkdirAll(filepath.Join(config.DataDir, "jetstream/$G/streams/WEBHOOKS/msgs/2.blk/x"), 0o700))
	for range 2 {
		require.NoError(t, s.JetStream().Conn().Publish("webhooks.s.x", make([]byte, 20_000)))
	}
	require.Eventually(t, func() bool { return s.checkServer(zerolog.Nop()) != nil }, time.Minute, time.Millisecond)

	const reason = "embedded NATS has stopped writing"
	requireRefused(t, s.Store, reason)
	requireRefused(t, dial(t, config), reason)
	require.ErrorContains(t, s.Ready(t.Context()), reason)
}

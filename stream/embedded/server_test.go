package embedded

import (
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/stream"
)

func TestServerIsSyncedLockedAndPrivate(t *testing.T) {
	opts := Options{Dir: filepath.Join(t.TempDir(), "data"), Listen: "127.0.0.1:0"}
	_, err := stream.DialDir(t.Context(), opts.Dir)
	require.ErrorIs(t, err, stream.ErrNotServing)

	s, err := Start(t.Context(), opts)
	require.NoError(t, err)
	defer s.Close()
	require.True(t, s.nats.Load().JetStreamConfig().SyncAlways)
	require.NoError(t, s.Health())
	info, err := os.Stat(opts.Dir)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o700), info.Mode().Perm())

	_, err = nats.Connect(s.nats.Load().ClientURL())
	require.ErrorIs(t, err, nats.ErrAuthorization)
	_, err = Start(t.Context(), opts)
	require.ErrorIs(t, err, ErrLocked)

	go s.Close()
	opts.LockWait = time.Minute
	next, err := Start(t.Context(), opts)
	require.NoError(t, err)
	require.NotEqual(t, s.name, next.nats.Load().Name())
	next.Close()
	_, err = stream.DialDir(t.Context(), opts.Dir)
	require.ErrorIs(t, err, stream.ErrNotServing)
}

func TestASharedFolderStaysOpenToOthers(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Chmod(dir, os.ModeSticky|0o777))
	s, err := Start(t.Context(), Options{Dir: dir, Listen: "127.0.0.1:0"})
	require.NoError(t, err)
	defer s.Close()
	info, err := os.Stat(dir)
	require.NoError(t, err)
	require.Equal(t, os.ModeDir|os.ModeSticky|0o777, info.Mode())
	ours, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	require.NotEmpty(t, ours)
	for _, path := range ours {
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Zero(t, info.Mode().Perm()&0o077, path)
	}
}

func TestTakenPortIsAnError(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	_, err = Start(t.Context(), Options{Dir: t.TempDir(), Listen: taken.Addr().String()})
	require.ErrorContains(t, err, "address already in use")
}

func TestABusyMachineIsNoReasonToRestart(t *testing.T) {
	slow := server.HealthzError{Type: server.HealthzErrorConn, Error: "failed to be ready for connections after 1ms"}
	require.NoError(t, writeFault([]server.HealthzError{slow}))
	require.EqualError(t, writeFault([]server.HealthzError{slow, {Type: server.HealthzErrorStream, Error: "no space left"}}), "no space left")
}

func TestNoClientGetsInBeforeTheStartIsOver(t *testing.T) {
	t.Parallel()
	for _, allowed := range []bool{true, false} {
		logins := newLogins("token")
		running, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, CustomClientAuthentication: logins})
		require.NoError(t, err)
		running.Start()
		defer stop(running)
		connect := func(wait time.Duration) error {
			conn, err := nats.Connect("", nats.InProcessServer(running), nats.Token("token"), nats.Timeout(wait))
			conn.Close()
			return err
		}
		require.Error(t, connect(50*time.Millisecond))
		logins.release(allowed)
		require.Equal(t, allowed, connect(time.Minute) == nil)
	}
}

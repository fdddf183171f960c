// Package streamtest gives a test a real, synced NATS server with a store on it.
package streamtest

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/stream/embedded"
)

// Server is an embedded NATS server that lives as long as a test.
type Server struct {
	// Store is connected over TCP, and reconnects after Stop and Start.
	*stream.Store
	// Dir is the data folder.
	Dir string

	t      testing.TB
	server *embedded.Server
}

// New starts a server with an empty store and default settings.
func New(t testing.TB) *Server { return NewWith(t, stream.Settings{}) }

// NewWith starts a server with an empty store that has the given settings.
func NewWith(t testing.TB, settings stream.Settings) *Server {
	t.Helper()
	s := &Server{t: t, Dir: t.TempDir()}
	s.Start()
	t.Cleanup(s.Stop)
	js, err := s.server.Connect()
	require.NoError(t, err)
	defer js.Conn().Close()
	_, err = stream.Provision(context.Background(), js, settings)
	require.NoError(t, err)
	s.Store = s.Dial()
	return s
}

// Dial opens another connection, as a second process would.
func (s *Server) Dial() *stream.Store {
	s.t.Helper()
	store, err := stream.DialDir(context.Background(), s.Dir)
	require.NoError(s.t, err)
	s.t.Cleanup(store.Close)
	return store
}

// Stop shuts the server down and keeps its files.
func (s *Server) Stop() { s.server.Close() }

// Start starts the server after Stop, and waits until Store has reconnected.
func (s *Server) Start() {
	s.t.Helper()
	if s.start(); s.Store != nil {
		s.recordMarks()
	}
}

func (s *Server) start() {
	s.t.Helper()
	var err error
	s.server, err = embedded.Start(context.Background(), embedded.Options{Dir: s.Dir, Listen: "127.0.0.1:0", Log: zerolog.Nop()})
	require.NoError(s.t, err)
	if s.Store != nil {
		require.Eventually(s.t, func() bool {
			return s.JetStream().Conn().FlushTimeout(time.Second) == nil
		}, time.Minute, 5*time.Millisecond)
	}
}

// recordMarks does what `serve` does once its server has synced the store.
func (s *Server) recordMarks() {
	s.t.Helper()
	store, err := stream.DialDir(context.Background(), s.Dir)
	if err != nil {
		return // as when a restore has closed the store, on which `serve` does not start
	}
	defer store.Close()
	store.UseFolders(s.Streams())
	require.NoError(s.t, store.Resume(context.Background(), 0))
	require.NoError(s.t, store.RecordMarks(context.Background()))
}

// Streams returns the folder that has a folder for each stream.
func (s *Server) Streams() string { return filepath.Join(s.Dir, "jetstream", "$G", "streams") }

// CutHere returns a function that restarts the server without the events that
// are stored in between, which must all be in the first block.
func (s *Server) CutHere() (cut func()) {
	s.t.Helper()
	blocks := filepath.Join(s.Streams(), stream.Name, "msgs")
	var size int64
	if info, err := os.Stat(filepath.Join(blocks, "1.blk")); err == nil {
		size = info.Size()
	}
	return func() {
		s.t.Helper()
		s.Stop()
		require.NoError(s.t, os.Truncate(filepath.Join(blocks, "1.blk"), size))
		require.NoError(s.t, os.RemoveAll(filepath.Join(blocks, "index.db"))) // which a crash leaves out of date
		s.start()
	}
}

package streamtest

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/stream"
)

// External is a NATS server of somebody else's, which has no store on it yet.
type External struct {
	*server.Server
	// Dir is what $DIR stands for in its config.
	Dir string

	t testing.TB
}

// NewExternal starts a server from the text of a config file, on a free port.
func NewExternal(t testing.TB, config string) *External {
	t.Helper()
	e := &External{t: t, Dir: t.TempDir()}
	config = "listen: \"127.0.0.1:-1\"\n" + strings.ReplaceAll(config, "$DIR", strconv.Quote(e.Dir))
	require.NoError(t, os.WriteFile(filepath.Join(e.Dir, "nats.conf"), []byte(config), 0o600))
	e.Start()
	t.Cleanup(e.Stop)
	return e
}

// Start starts the server after Stop, on another port.
func (e *External) Start() {
	e.t.Helper()
	options, err := server.ProcessConfigFile(filepath.Join(e.Dir, "nats.conf"))
	require.NoError(e.t, err)
	options.NoSigs, options.NoLog = true, true
	e.Server, err = server.NewServer(options)
	require.NoError(e.t, err)
	e.Server.Start()
	require.True(e.t, e.ReadyForConnections(time.Minute))
}

// Stop shuts the server down and keeps its files.
func (e *External) Stop() {
	e.Shutdown()
	e.WaitForShutdown()
}

// Address says how to reach the server.
func (e *External) Address() stream.Server { return stream.Server{URL: e.ClientURL()} }

// Connect opens a connection that lasts as long as the test.
func Connect(t testing.TB, address stream.Server) jetstream.JetStream {
	t.Helper()
	js, err := address.Connect()
	require.NoError(t, err)
	t.Cleanup(js.Conn().Close)
	return js
}

package backup

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

func TestServerHoldsLittleOfARestoreInMemory(t *testing.T) {
	const messages, size = 160, 1 << 20
	out, err := os.Create(filepath.Join(t.TempDir(), "large.backup"))
	require.NoError(t, err)
	defer out.Close()
	w, err := newWriter(out, "")
	require.NoError(t, err)
	for _, name := range []string{stream.QuarantineName, stream.Name} {
		require.NoError(t, w.section(section{Config: jetstream.StreamConfig{Name: name}}))
	}
	msg := &jetstream.RawStreamMsg{Subject: "webhooks.a.b.c", Time: time.Now().Add(-time.Hour), Data: make([]byte, size)}
	for msg.Sequence = 1; msg.Sequence <= messages; msg.Sequence++ {
		require.NoError(t, w.message(msg))
	}
	require.NoError(t, w.end(ending{}))

	file, err := Open(t.Context(), out.Name(), nil)
	require.NoError(t, err)
	defer file.Close()
	var memory runtime.MemStats
	require.NoError(t, file.Restore(t.Context(), Target{JetStream: streamtest.New(t).JetStream(), Progress: func(uint64, uint64) {
		for range 3 { // NATS pools the blocks that it lets go
			runtime.GC()
		}
		runtime.ReadMemStats(&memory)
	}}))
	require.NotZero(t, memory.HeapAlloc)
	require.Less(t, memory.HeapAlloc, uint64(messages*size*3/4))
}

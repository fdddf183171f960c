package embedded

import (
	"bytes"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/filestore"
	"github.com/bridge/bridge/internal/seal/sealtest"
	"github.com/bridge/bridge/stream"
)

const (
	// A limit this low makes NATS write blocks of 32,000 bytes, of perBlock messages.
	smallLimit = 127_000
	bodySize   = 3000
	perBlock   = 10
	stored     = 35
)

// folder is a data folder whose event stream has several blocks.
type folder struct {
	*testing.T
	dir    string
	keys   []string
	events filestore.Stream
	bulk   bool

	// onLoad, if set, is called once: when our checks are over, and NATS is about
	// to load the events.
	onLoad func()

	mu  sync.Mutex
	log bytes.Buffer
}

func (f *folder) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.onLoad != nil && bytes.Contains(line, []byte(stream.Name)) && bytes.Contains(line, []byte("Starting restore")) {
		f.onLoad()
		f.onLoad = nil
	}
	if bytes.Contains(line, []byte(`"level":"error"`)) {
		f.log.Write(line)
	}
	return len(line), nil
}

// errors returns the errors that were logged since the last call.
func (f *folder) errors() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.log.Reset()
	return f.log.String()
}

func plainAndEncrypted(t *testing.T, test func(f *folder)) {
	t.Parallel()
	t.Run("plain", func(t *testing.T) { test(newFolder(t)) })
	for name, storeKey := range map[string]string{"ChaCha20": "store key", "AES": aesPrefix + "store key"} {
		t.Run(name, func(t *testing.T) { test(encryptedFolder(t, storeKey)) })
	}
}

func encryptedFolder(t *testing.T, storeKey string) *folder {
	f := &folder{T: t, dir: t.TempDir(), keys: []string{"key"}}
	require.NoError(t, datadir.Dir(f.dir).SetStoreKey(sealtest.Text(t, storeKey, f.keys[0])))
	return f.filled()
}

func newFolder(t *testing.T, keys ...string) *folder {
	return (&folder{T: t, dir: t.TempDir(), keys: keys}).filled()
}

func (f *folder) filled() *folder {
	t := f.T
	f.with(func(s *Server, js jetstream.JetStream) {
		f.events = s.files.stream(stream.Name)
		config, _ := stream.Names{}.Definition(stream.Name)
		config.MaxBytes, config.Duplicates = smallLimit, 200*time.Hour
		_, err := js.CreateStream(t.Context(), config)
		require.NoError(t, err)
		for i := range stored {
			require.EqualValues(t, i+1, f.publish(js, uint64(i+1)))
		}
	})
	require.FileExists(t, f.events.BlockPath(4))
	return f
}

func bodyOf(n uint64) []byte { return fmt.Appendf(nil, "%0*d", bodySize, n) }

func (f *folder) publish(js jetstream.JetStream, n uint64) uint64 {
	ack, err := js.Publish(f.Context(), "webhooks.s", bodyOf(n), jetstream.WithMsgID(fmt.Sprintf("%04d", n)))
	require.NoError(f, err)
	return ack.Sequence
}

func (f *folder) start() (*Server, error) {
	keys := func() ([]string, error) { return f.keys, nil }
	return Start(f.Context(), Options{Dir: f.dir, Keys: keys, Bulk: f.bulk, Log: zerolog.New(f)})
}

// with runs use between a start and a clean stop.
func (f *folder) with(use func(*Server, jetstream.JetStream)) {
	f.Helper()
	s, err := f.start()
	require.NoError(f, err)
	defer s.Close()
	js, err := s.Connect()
	require.NoError(f, err)
	defer js.Conn().Close()
	use(s, js)
}

// asAfterACrash removes what only a clean stop leaves.
func (f *folder) asAfterACrash() { require.NoError(f, os.Remove(f.events.IndexPath())) }

func (f *folder) change(path string, edit func([]byte) []byte) {
	data, err := os.ReadFile(path)
	require.NoError(f, err)
	require.NoError(f, os.WriteFile(path, edit(data), 0o600))
}

func flip(at int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[(at+len(data))%len(data)] ^= 1
		return data
	}
}

// rot changes a file as a disk would, leaving its time.
func (f *folder) rot(path string, edit func([]byte) []byte) {
	info, err := os.Stat(path)
	require.NoError(f, err)
	f.change(path, edit)
	require.NoError(f, os.Chtimes(path, time.Time{}, info.ModTime()))
}

// missing starts the server, and returns the offsets that it lacks and its state.
func (f *folder) missing() (offsets []uint64, info *jetstream.StreamInfo) {
	f.Helper()
	f.with(func(_ *Server, js jetstream.JetStream) {
		events, err := js.Stream(f.Context(), stream.Name)
		require.NoError(f, err)
		for n := uint64(1); n <= stored; n++ {
			if msg, err := events.GetMsg(f.Context(), n); err == nil {
				require.Equal(f, bodyOf(n), msg.Data)
			} else {
				offsets = append(offsets, n)
			}
		}
		info = events.CachedInfo()
		require.EqualValues(f, stored-len(offsets), info.State.Msgs)
	})
	return offsets, info
}

func (f *folder) requireMissing(want ...uint64) *jetstream.StreamInfo {
	f.Helper()
	got, info := f.missing()
	require.Equal(f, want, got)
	return info
}

func (f *folder) setAside() (offsets []uint64) {
	for msg, err := range SetAside(f.dir, f.keys, stream.Name) {
		require.NoError(f, err)
		require.Equal(f, bodyOf(msg.Sequence), msg.Data)
		require.Equal(f, fmt.Sprintf("%04d", msg.Sequence), msg.Header.Get(jetstream.MsgIDHeader))
		offsets = append(offsets, msg.Sequence)
	}
	return offsets
}

func between(from, to uint64) (offsets []uint64) {
	for n := from; n <= to; n++ {
		offsets = append(offsets, n)
	}
	return offsets
}

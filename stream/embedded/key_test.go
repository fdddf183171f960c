package embedded

import (
	"os"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/stream"
)

var sample = event.Event{Source: "shop", ID: "1", Body: []byte("paid")}

// appendSample starts a server on dir, appends the sample and stops it.
func appendSample(t *testing.T, dir string, keys ...string) (event.Outcome, error) {
	t.Helper()
	s, err := Start(t.Context(), Options{Dir: dir, Keys: func() ([]string, error) { return keys, nil }})
	if err != nil {
		return 0, err
	}
	defer s.Close()
	js, err := s.Connect()
	require.NoError(t, err)
	defer js.Conn().Close()
	store, err := stream.Provision(t.Context(), js, stream.Settings{})
	require.NoError(t, err)
	receipt, err := store.Append(t.Context(), sample)
	return receipt.Outcome, err
}

func TestNoMistakeWithKeysHidesOrHarmsTheStore(t *testing.T) {
	t.Parallel()
	dir, other := t.TempDir(), t.TempDir()
	for _, folder := range []string{dir, other} {
		_, err := appendSample(t, folder, "key")
		require.NoError(t, err)
	}
	_, err := appendSample(t, dir)
	require.ErrorIs(t, err, ErrKeyMissing)
	_, err = appendSample(t, dir, "wrong", "worse")
	require.ErrorIs(t, err, ErrKeyWrong)

	keyFile, aside := filepath.Join(dir, "store.key"), filepath.Join(t.TempDir(), "store.key")
	require.NoError(t, os.Rename(keyFile, aside))
	_, err = appendSample(t, dir)
	require.ErrorContains(t, err, "store.key is lost")
	_, err = appendSample(t, dir, "key")
	require.ErrorContains(t, err, "store.key is lost")
	require.NoError(t, os.WriteFile(keyFile, nil, 0o600))
	_, err = appendSample(t, dir, "key")
	require.ErrorContains(t, err, "store.key is damaged")
	require.NoError(t, os.Rename(filepath.Join(other, "store.key"), keyFile))
	_, err = appendSample(t, dir, "key")
	require.ErrorContains(t, err, "belongs to another store")

	require.NoError(t, os.Rename(aside, keyFile))
	outcome, err := appendSample(t, dir, "key")
	require.NoError(t, err)
	require.Equal(t, event.Repeated, outcome)
}

func TestConnectionsOutliveARestart(t *testing.T) {
	t.Parallel()
	s, err := Start(t.Context(), Options{Dir: t.TempDir(), Listen: "127.0.0.1:0"})
	require.NoError(t, err)
	defer s.Close()
	js, err := s.Connect()
	require.NoError(t, err)
	defer js.Conn().Close()
	store, err := stream.Provision(t.Context(), js, stream.Settings{})
	require.NoError(t, err)
	_, err = store.Append(t.Context(), sample)
	require.NoError(t, err)

	address, name := s.nats.Load().ClientURL(), s.nats.Load().Name()
	require.NoError(t, s.Restart())
	require.Equal(t, address, s.nats.Load().ClientURL())
	require.Equal(t, name, s.nats.Load().Name())
	require.Eventually(t, func() bool {
		receipt, err := store.Append(t.Context(), sample)
		return err == nil && receipt.Outcome == event.Repeated
	}, time.Minute, 5*time.Millisecond)
}

func TestAStoreKeepsItsCipher(t *testing.T) {
	plainAndEncrypted(t, func(f *folder) {
		key, err := f.events.ReadKey(1)
		require.NoError(f, err)
		require.Len(f, key, map[string]int{"plain": 0, "ChaCha20": 72, "AES": 64}[path.Base(f.Name())])
	})
}

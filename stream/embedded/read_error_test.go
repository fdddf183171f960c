package embedded

import (
	"os"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/stream"
)

// unreadableForNATS makes a file fail to read once our own checks have passed.
func (f *folder) unreadableForNATS(path string) {
	other := f.TempDir()
	f.onLoad = func() {
		assert.NoError(f, os.Remove(path))
		assert.NoError(f, os.Symlink(other, path))
	}
}

func TestAKeyThatNATSReplacesAtItsStartComesBack(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "key")
	f.asAfterACrash()
	f.unreadableForNATS(f.events.KeyPath(2))
	_, err := f.start()
	require.ErrorContains(t, err, "NATS did not load the stream WEBHOOKS")
	replaced, err := f.events.ReadKey(2)
	require.NoError(t, err)
	require.True(t, f.events.OpensBlockKey(2, replaced), "NATS no longer replaces the key")
	f.requireMissing()
}

func TestAKeyThatARunningServerReplacesComesBack(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "key")
	f.age()
	f.unreadableForNATS(f.events.KeyPath(1))
	f.with(func(_ *Server, js jetstream.JetStream) {
		events, err := js.Stream(t.Context(), stream.Name)
		require.NoError(t, err)
		_, err = events.GetMsg(t.Context(), 2)
		require.Error(t, err)
		require.Equal(t, []string{"1.blk"}, f.scrub())
	})
	require.Equal(t, between(1, perBlock), f.setAside())
	f.with(func(_ *Server, js jetstream.JetStream) {
		events, err := js.Stream(t.Context(), stream.Name)
		require.NoError(t, err)
		require.Equal(t, events.CachedInfo().State.LastSeq, events.CachedInfo().State.Msgs)
		_, err = events.GetMsg(t.Context(), 2)
		require.NoError(t, err)
	})
}

func TestBlocksAreCopiedIfNATSCannotReadItsIndex(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.age()
	f.rot(f.events.BlockPath(1), flip(100))
	f.unreadableForNATS(f.events.IndexPath())
	f.with(func(*Server, jetstream.JetStream) {})
	require.Equal(t, between(2, perBlock), f.setAside())
}

package storage

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/stream/embedded"
)

func TestAScrubRecordsOnlyWhatIsNotOnDisk(t *testing.T) {
	t.Parallel()
	config := configWith(t, "")
	s, ctx := serving(t, config), t.Context()
	store := func(n int) {
		_, err := s.Append(ctx, streamtest.Numbered(n))
		require.NoError(t, err)
		require.NoError(t, s.Audit(ctx))
		require.NoError(t, s.RecordMarks(ctx))
	}
	nothing := func() {}
	missing := func(before, after func()) offsets.Set {
		_, err := s.Scrub(ctx, func() (embedded.Scrubbed, error) {
			before()
			defer after()
			return s.Server.Scrub(ctx, nil)
		})
		require.NoError(t, err)
		return s.Ledger().Last().Events.Missing
	}
	flip := func(at int) {
		path := filepath.Join(config.DataDir, "jetstream/$G/streams/WEBHOOKS/msgs/1.blk")
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		data[(at+len(data))%len(data)] ^= 1
		require.NoError(t, os.WriteFile(path, data, 0o600))
	}
	s.stopWatching() // flip rewrites the newest block
	store(1)
	store(2)
	require.Empty(t, missing(nothing, func() { store(3) }), "an event came after its block was read")
	flip(1)
	require.Empty(t, missing(nothing, nothing), "a size can be corrected")
	flip(1)
	flip(-20)
	require.Equal(t, offsets.Of(3), missing(nothing, nothing))

	store(4)
	require.Equal(t, offsets.Of(3), missing(func() {
		events, err := s.js.Stream(ctx, stream.Name)
		require.NoError(t, err)
		require.NoError(t, s.Ledger().RecordPruned(ctx, ledger.Events, 5))
		require.NoError(t, events.Purge(ctx, jetstream.WithPurgeSequence(5)))
	}, nothing), "a prune is no loss")

	store(5)
	require.Equal(t, offsets.Of(3), missing(func() {
		require.NoError(t, s.js.DeleteStream(ctx, stream.Name))
	}, func() {
		_, err := s.provision(ctx, config)
		require.NoError(t, err)
	}), "the stream was replaced, as by a restore")
}

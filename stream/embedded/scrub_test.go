package embedded

import (
	"context"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/stream"
)

// age takes the first block out of those that are read after a clean stop.
func (f *folder) age() {
	const window = 100 * time.Millisecond
	f.with(func(_ *Server, js jetstream.JetStream) {
		for n := uint64(stored + 1); n <= newestBlocks*perBlock+1; n++ {
			f.publish(js, n)
		}
		events, err := js.Stream(f.Context(), stream.Name)
		require.NoError(f, err)
		config := events.CachedInfo().Config
		config.Duplicates = window
		_, err = js.UpdateStream(f.Context(), config)
		require.NoError(f, err)
		require.Eventually(f, func() bool { return time.Since(events.CachedInfo().State.LastTime) > window }, time.Minute, time.Millisecond)
	})
	require.FileExists(f, f.events.BlockPath(newestBlocks+1))
}

func (f *folder) scrub() (files []string) {
	found, err := Scrub(f.Context(), f.dir, f.keys, nil)
	require.NoError(f, err)
	for _, file := range found.Damaged {
		files = append(files, filepath.Base(file.Path))
	}
	return files
}

func TestScrubFindsWhatAStartLeavesUnread(t *testing.T) {
	plainAndEncrypted(t, func(f *folder) {
		f.age()
		f.rot(f.events.BlockPath(1), flip(100))
		f.with(func(s *Server, _ jetstream.JetStream) {
			require.Empty(f, f.errors(), "the start read an old block")
			before, read := s.files.fingerprint(), 0
			found, err := s.Scrub(f.Context(), func(bytes int) { read += bytes })
			require.NoError(f, err)
			require.Len(f, found.Damaged, 1)
			require.Equal(f, offsets.Between(2, newestBlocks*perBlock+1), found.Intact[stream.Name])
			require.Contains(f, found.Damaged[0].Problem, "from byte 0 on; 9 records are intact")
			require.Greater(f, read, stored*bodySize)
			require.Equal(f, []string{"1.blk"}, f.scrub())
			require.Equal(f, before, s.files.fingerprint())
		})
		f.with(func(*Server, jetstream.JetStream) { require.Contains(f, f.errors(), "1.blk") })
		require.Empty(f, f.scrub())
		require.Equal(f, between(2, perBlock), f.setAside(), "there is one copy")
	})
}

func TestABlockIsCopiedBeforeARunningServerCutsIt(t *testing.T) {
	plainAndEncrypted(t, func(f *folder) {
		f.age()
		f.rot(f.events.BlockPath(1), flip(3))
		f.with(func(_ *Server, js jetstream.JetStream) {
			events, err := js.Stream(f.Context(), stream.Name)
			require.NoError(f, err)
			_, err = events.GetMsg(f.Context(), 2)
			require.Error(f, err, "NATS no longer cuts the block")
		})
		require.Contains(f, f.errors(), "about to cut")
		require.Equal(f, between(1, perBlock), f.setAside())
	})
}

func TestScrubNamesDamagedSettings(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.change(filepath.Join(f.events.Dir, "meta.sum"), flip(0))
	require.Equal(t, []string{"meta.inf"}, f.scrub())
}

func TestScrubTakesNoWriteForDamage(t *testing.T) {
	plainAndEncrypted(t, func(f *folder) {
		f.with(func(s *Server, js jetstream.JetStream) {
			events, err := js.Stream(f.Context(), stream.Name)
			require.NoError(f, err)
			writing, done := context.WithCancel(f.Context())
			var scrubber sync.WaitGroup
			defer scrubber.Wait()
			defer done()
			scrubber.Go(func() {
				for writing.Err() == nil {
					if found, err := s.Scrub(f.Context(), nil); err != nil || len(found.Damaged) > 0 {
						f.Errorf("found %v, %v", found.Damaged, err)
					}
				}
			})
			config := events.CachedInfo().Config
			for n := range uint64(200) {
				last := f.publish(js, 100+n)
				switch config.Duplicates += time.Hour; n % 30 {
				case 0:
					require.NoError(f, events.Purge(f.Context()))
				case 15:
					require.NoError(f, events.Purge(f.Context(), jetstream.WithPurgeSequence(last-2)))
				case 20:
					_, err = js.UpdateStream(f.Context(), config)
					require.NoError(f, err)
				}
			}
		})
	})
}

package embedded

import (
	"context"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/stream"
)

func TestTheLossOfTheNewestBlockIsNoticedAndItsMessagesSaved(t *testing.T) {
	plainAndEncrypted(t, func(whole *folder) {
		for _, c := range []struct {
			fault  error
			damage func(f *folder, path string) error
		}{
			{errDeleted, func(_ *folder, path string) error { return os.Remove(path) }},
			{errDeleted, func(f *folder, _ string) error { return os.RemoveAll(f.events.Dir) }},
			{errReplaced, func(f *folder, path string) error { return datadir.Replace(path, f.block(4)) }},
			{errReplaced, func(f *folder, path string) error { return datadir.Replace(path, f.block(1)) }},
			{errCut, func(f *folder, path string) error { return os.Truncate(path, int64(2*f.recordSize()+5)) }},
		} {
			f := whole.clone(whole.T)
			f.with(func(s *Server, js jetstream.JetStream) {
				defer keepCaches()()
				f.publish(js, stored+1)
				require.NoError(f, s.CheckFiles())
				require.NoError(f, c.damage(f, f.events.BlockPath(4)))
				f.publish(js, stored+2) // NATS notices nothing
				require.ErrorIs(f, s.CheckFiles(), c.fault)
				f.publish(js, stored+3)

				require.NoError(f, s.Restart())
				require.NoError(f, s.CheckFiles())
			})
			require.Contains(f, f.errors(), c.fault.Error()+" while NATS was running; what could still be read")
			require.Empty(f, offsets.Between(31, stored+3).Without(offsets.Of(f.setAside()...)), c.fault)
		}
	})
}

func TestALostBlockIsNoticedAfterNATSHasMovedOn(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.with(func(s *Server, js jetstream.JetStream) {
		f.publish(js, stored+1)
		require.NoError(t, s.CheckFiles())
		require.NoError(t, os.Remove(f.events.BlockPath(4)))
		for _, n := range between(stored+2, 41) {
			f.publish(js, n)
		}
		require.FileExists(t, f.events.BlockPath(5))
		require.ErrorIs(t, s.CheckFiles(), errDeleted)
	})
	require.Subset(t, f.setAside(), between(31, 40), "a stop saves them too")
}

func TestABlockThatCameAndWentBetweenChecksIsNoticed(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.with(func(s *Server, js jetstream.JetStream) {
		defer keepCaches()()
		for _, n := range between(stored+1, 40) {
			f.publish(js, n)
		}
		require.NoError(t, s.CheckFiles())
		require.NoError(t, s.CheckFiles())
		f.publish(js, 41)
		require.NoError(t, os.Remove(f.events.BlockPath(5)))
		for range maxUnwritten {
			require.NoError(t, s.CheckFiles())
		}
		require.ErrorIs(t, s.CheckFiles(), errNotGrowing)
	})
	require.Contains(t, f.setAside(), uint64(41))
}

func TestWhatNATSDoesToItsFilesIsNoFault(t *testing.T) {
	plainAndEncrypted(t, func(f *folder) {
		f.with(func(s *Server, js jetstream.JetStream) {
			ctx := f.Context()
			working, done := context.WithCancel(ctx)
			var checker sync.WaitGroup
			defer checker.Wait()
			defer done()
			checker.Go(func() {
				for working.Err() == nil {
					if err := s.CheckFiles(); err != nil {
						f.Error(err)
						return
					}
				}
			})
			config, _ := stream.Names{}.Definition(stream.JournalPrefix + "c")
			for round := range 3 {
				journal, err := js.CreateStream(ctx, config)
				require.NoError(f, err)
				var last uint64
				write := func(count, size int) {
					for range count {
						ack, err := js.Publish(ctx, "bridge.consumer.c.x", slices.Repeat([]byte("x"), size))
						require.NoError(f, err)
						last = ack.Sequence
					}
				}
				write(5+round*3, 1<<20) // the later rounds fill a block
				require.NoError(f, journal.Purge(ctx, jetstream.WithPurgeSequence(last)), "which rewrites the block")
				for range 5 {
					write(3, 100)
					require.NoError(f, journal.SecureDeleteMsg(ctx, last))
					require.NoError(f, journal.DeleteMsg(ctx, last-1))
					require.NoError(f, journal.Purge(ctx, jetstream.WithPurgeSubject("bridge.consumer.c.x")))
					write(1, 100)
					require.NoError(f, journal.DeleteMsg(ctx, last))
					require.NoError(f, journal.Purge(ctx))
					require.NoError(f, journal.Purge(ctx, jetstream.WithPurgeSequence(last+1000)))
				}
				require.NoError(f, js.DeleteStream(ctx, config.Name))
			}
		})
		require.Empty(f, f.errors())
	})
}

var cacheKeepers struct {
	sync.Mutex
	count, percent int
}

// keepCaches stops the garbage collector, which may take a block's cache from NATS.
func keepCaches() (release func()) {
	k := &cacheKeepers
	k.Lock()
	defer k.Unlock()
	if k.count++; k.count == 1 {
		k.percent = debug.SetGCPercent(-1)
	}
	return func() {
		k.Lock()
		defer k.Unlock()
		if k.count--; k.count == 0 {
			debug.SetGCPercent(k.percent)
		}
	}
}

package embedded

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/filestore"
)

// clone returns a copy of the folder.
func (f *folder) clone(t *testing.T) *folder {
	c := &folder{T: t, dir: t.TempDir(), keys: f.keys, events: f.events}
	require.NoError(t, os.CopyFS(c.dir, os.DirFS(f.dir)))
	within, err := filepath.Rel(f.dir, f.events.Dir)
	require.NoError(t, err)
	c.events.Dir = filepath.Join(c.dir, within)
	return c
}

func (f *folder) block(number uint32) []byte {
	data, err := filestore.ReadOptional(f.events.BlockPath(number))
	require.NoError(f, err)
	return data
}

func (f *folder) recordSize() int { return len(f.block(1)) / perBlock }

// damageAtRandom does one damage, and says which.
func (f *folder) damageAtRandom(random *rand.Rand, recordSize int) string {
	number := uint32(min(1+random.IntN(6), 4))
	path, data := f.events.BlockPath(number), f.block(number)
	switch kind := random.IntN(9); {
	case kind == 0 || len(data) == 0:
		require.NoError(f, os.WriteFile(f.events.BlockPath(5), nil, 0o600))
		return "an empty newest block"
	case kind == 1:
		require.NoError(f, os.Remove(path))
		return fmt.Sprint("removed ", number)
	case kind <= 3:
		size := (kind - 2) * random.IntN(len(data))
		require.NoError(f, os.Truncate(path, int64(size)))
		return fmt.Sprint("cut ", number, " to ", size)
	case kind == 4:
		from := random.IntN(len(data))
		clear(data[from:])
		require.NoError(f, os.WriteFile(path, data, 0o600))
		return fmt.Sprint("zeroed ", number, " from ", from)
	}
	at := random.IntN(len(data))
	if random.IntN(2) == 0 { // in the sizes, the sequence or the time
		at = min(at-at%recordSize+random.IntN(1+random.IntN(22)), len(data)-1)
	}
	data[at] ^= 1 << random.IntN(8)
	require.NoError(f, os.WriteFile(path, data, 0o600))
	return fmt.Sprint("flipped in ", number, " at ", at)
}

func TestSeveralDamagesCostOnlyTheRecordsThatTheyTouch(t *testing.T) {
	t.Parallel()
	seeds := uint64(60)
	if testing.Short() {
		seeds = 10
	}
	for _, whole := range []*folder{newFolder(t), encryptedFolder(t, aesPrefix+"store key")} {
		size := whole.recordSize()
		for seed := range seeds {
			f, random := whole.clone(t), rand.New(rand.NewPCG(seed, 1))
			story := []string{fmt.Sprint("keys ", f.keys, ", seed ", seed)}
			for range 2 + random.IntN(2) {
				story = append(story, f.damageAtRandom(random, size))
			}
			if random.IntN(2) == 0 {
				f.asAfterACrash()
				story = append(story, "crashed")
			}
			var untouched []uint64
			for i := range stored {
				number, at := uint32(1+i/perBlock), i%perBlock*size
				if data := f.block(number); len(data) >= at+size && bytes.Equal(data[at:at+size], whole.block(number)[at:at+size]) {
					untouched = append(untouched, uint64(i+1))
				}
			}
			f.with(func(_ *Server, js jetstream.JetStream) {
				events, err := js.Stream(t.Context(), f.events.Name)
				require.NoError(t, err, story)
				for _, n := range untouched {
					msg, err := events.GetMsg(t.Context(), n)
					require.NoError(t, err, "offset %d: %q", n, story)
					require.Equal(t, bodyOf(n), msg.Data, story)
				}
				require.Greater(t, f.publish(js, 99), slices.Max(append(untouched, 0)), story)
			})
		}
	}
}

func TestAnEmptyBlockWithoutItsKeyStopsNoStart(t *testing.T) {
	t.Parallel()
	whole := encryptedFolder(t, "store key")
	for _, files := range [][]string{{"5.blk"}, {"5.blk", "5.key"}} {
		f := whole.clone(t)
		for _, name := range files {
			require.NoError(t, os.WriteFile(filepath.Join(f.events.BlocksDir(), name), nil, 0o600))
		}
		f.asAfterACrash()
		f.requireMissing()
		f.with(func(_ *Server, js jetstream.JetStream) { require.EqualValues(t, stored+1, f.publish(js, stored+1)) })
		require.Empty(t, f.errors())
	}
}

func TestAWrongSizeIsNotATornEnd(t *testing.T) {
	plainAndEncrypted(t, func(f *folder) {
		f.change(f.events.BlockPath(4), flip(2))
		f.change(f.events.BlockPath(4), flip(200))
		f.asAfterACrash()
		cut := f.clone(f.T)
		f.requireMissing(31)
		require.Contains(f, f.errors(), "4.blk")

		// With a torn end as well, the records in between could be part of a body.
		cut.change(cut.events.BlockPath(4), func(data []byte) []byte { return data[:len(data)-100] })
		cut.requireMissing(between(31, stored)...)
		require.Contains(f, cut.errors(), "4.blk")
		require.Equal(f, between(32, stored-1), cut.setAside())
	})
}

func TestAWrongSizeThatEndsOnARecordHidesNone(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	size := f.recordSize()
	f.change(f.events.BlockPath(2), func(data []byte) []byte {
		binary.LittleEndian.PutUint16(data, uint16(3*size))
		return flip(200)(data)
	})
	f.requireMissing(11)
}

func TestPartOfARecordAndThenZerosIsTorn(t *testing.T) {
	plainAndEncrypted(t, func(whole *folder) {
		for _, written := range []int{10, 1000} {
			f := whole.clone(whole.T)
			f.change(f.events.BlockPath(4), func(data []byte) []byte {
				clear(data[len(data)-f.recordSize()+written:])
				return data
			})
			f.asAfterACrash()
			f.with(func(_ *Server, js jetstream.JetStream) { require.EqualValues(f, stored, f.publish(js, stored)) })
			f.requireMissing()
			require.Empty(f, f.errors())
			require.Equal(f, between(31, stored-1), f.setAside())
		}
	})
}

func TestAStoreThatIsGoneIsReported(t *testing.T) {
	plainAndEncrypted(t, func(f *folder) {
		require.Empty(f, f.errors(), "a new store is no loss")
		require.NoError(f, os.RemoveAll(filepath.Join(f.dir, "jetstream")))
		restored := f.clone(f.T)
		f.with(func(*Server, jetstream.JetStream) {})
		require.Regexp(f, "had a store, and it is gone.*bridge restore", f.errors())

		restored.bulk = true
		restored.filled().requireMissing()
		require.Empty(f, restored.errors())
	})
}

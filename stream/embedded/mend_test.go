package embedded

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/filestore"
	"github.com/bridge/bridge/stream"
)

func TestAFlippedBitCostsOneMessage(t *testing.T) {
	plainAndEncrypted(t, func(f *folder) {
		f.change(f.events.BlockPath(2), flip(bodySize*3/2))
		f.asAfterACrash()
		f.requireMissing(perBlock + 2)
		require.Contains(f, f.errors(), "2.blk")
		require.Equal(f, append([]uint64{11}, between(13, 20)...), f.setAside())

		// The index of a clean stop counts the message, and must not be believed.
		f.rot(f.events.BlockPath(1), flip(100))
		f.requireMissing(1, perBlock+2)
		require.Contains(f, f.errors(), "1.blk")

		f.change(f.events.BlockPath(3), flip(1)) // in the first record's size
		f.requireMissing(1, perBlock+2)
		require.Contains(f, f.errors(), "can be corrected")

		f.asAfterACrash()
		f.requireMissing(1, perBlock+2)
		require.Empty(f, f.errors())
	})
}

func TestALostLastMessageKeepsItsOffset(t *testing.T) {
	plainAndEncrypted(t, func(f *folder) {
		f.change(f.events.BlockPath(4), flip(-100))
		f.asAfterACrash()
		require.EqualValues(f, stored, f.requireMissing(stored).State.LastSeq)
		f.with(func(_ *Server, js jetstream.JetStream) { require.EqualValues(f, stored+1, f.publish(js, stored+1)) })
	})
}

func TestTheIndexTellsOfOffsetsThatWereLostAtTheEnd(t *testing.T) {
	plainAndEncrypted(t, func(f *folder) {
		f.change(f.events.BlockPath(1), flip(100))
		f.change(f.events.BlockPath(4), func(data []byte) []byte { return data[:len(data)/2] })
		require.EqualValues(f, stored, f.requireMissing(1, 33, 34, 35).State.LastSeq)
	})
}

func TestATornEndIsOrdinary(t *testing.T) {
	plainAndEncrypted(t, func(f *folder) {
		f.change(f.events.BlockPath(4), func(data []byte) []byte { return data[:len(data)-100] })
		f.asAfterACrash()
		f.with(func(_ *Server, js jetstream.JetStream) { require.EqualValues(f, stored, f.publish(js, stored)) })
		f.change(f.events.BlockPath(4), func(data []byte) []byte { return append(data, make([]byte, 500)...) })
		f.requireMissing()
		require.Empty(f, f.errors())
		require.NoDirExists(f, filepath.Join(f.dir, "set-aside"))
	})
}

func TestABlockOutlivesItsKeyFile(t *testing.T) {
	t.Parallel()
	f := newFolder(t, "key")
	_, replaced := f.events.Placeholder(3, 0) // as NATS writes one after a read error
	f.change(f.events.KeyPath(1), flip(30))
	require.NoError(t, os.Remove(f.events.KeyPath(2)))
	f.change(f.events.KeyPath(3), func([]byte) []byte { return replaced })
	f.requireMissing()
	require.Equal(t, 3, strings.Count(f.errors(), "put back from its spare copy"))

	// With no spare copy the block waits for its key to come back.
	key, err := f.events.ReadKey(2)
	require.NoError(t, err)
	require.NoError(t, os.Remove(f.events.KeyPath(2)))
	require.NoError(t, os.Remove(filepath.Join(f.dir, "store.spares")))
	f.requireMissing(between(11, 20)...)
	require.Contains(t, f.errors(), "its key file is damaged or missing")
	require.Empty(t, f.setAside())
	require.NoError(t, os.WriteFile(filepath.Join(f.dir, "set-aside", stream.Name, "2.key"), key, 0o600))
	require.Equal(t, between(11, 20), f.setAside())
}

func TestABlockThatTurnsUpAgainCanBeRead(t *testing.T) {
	plainAndEncrypted(t, func(f *folder) {
		away := filepath.Join(f.TempDir(), "2.blk")
		require.NoError(f, os.Rename(f.events.BlockPath(2), away))
		f.requireMissing(between(11, 20)...)
		f.requireMissing(between(11, 20)...)
		aside := filepath.Join(f.dir, "set-aside", stream.Name)
		require.NoError(f, os.MkdirAll(aside, 0o700))
		require.NoError(f, os.Rename(away, filepath.Join(aside, "2.blk")))
		require.Equal(f, between(11, 20), f.setAside())
	})
}

func TestDamagedSettingsDeleteNothing(t *testing.T) {
	plainAndEncrypted(t, func(f *folder) {
		created := f.requireMissing().Created
		meta, err := filestore.ReadMeta(f.events.Dir)
		require.NoError(f, err)
		for _, file := range meta.Files() {
			path := filepath.Join(f.events.Dir, file.Name)
			for _, damage := range []func(){func() { f.change(path, flip(-3)) }, func() { require.NoError(f, os.Remove(path)) }} {
				damage()
				info := f.requireMissing()
				require.Contains(f, f.errors(), "put back as they had been", file.Name)
				require.Equal(f, created, info.Created)
				require.EqualValues(f, smallLimit, info.Config.MaxBytes)
			}
		}
		for _, file := range meta.Files() {
			require.NoError(f, os.Remove(filepath.Join(f.events.Dir, file.Name)))
		}
		require.Equal(f, 200*time.Hour, f.requireMissing().Config.Duplicates)
		require.Contains(f, f.errors(), "replaced with the bridge's own")

		require.NoError(f, os.Remove(filepath.Join(f.dir, "store.spares")))
		f.change(filepath.Join(f.events.Dir, "meta.inf"), func([]byte) []byte { return nil })
		require.Equal(f, stream.DefaultDedupWindow, f.requireMissing().Config.Duplicates)
	})
}

func TestSettingsThatFailTheirChecksumAreNotObeyed(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	require.NoError(t, os.Remove(filepath.Join(f.dir, "store.spares")))
	f.change(filepath.Join(f.events.Dir, "meta.inf"), func(data []byte) []byte {
		return []byte(strings.NewReplacer(`"max_age":0`, `"max_age":1`, `"max_bytes":127000`, `"max_bytes":27000`,
			`"max_msgs":-1`, `"max_msgs":1`, `"bridge.format":"1"`, `"bridge.format":"restoring"`).Replace(string(data)))
	})
	config := f.requireMissing().Config
	require.Equal(t, 200*time.Hour, config.Duplicates)
	require.Equal(t, "restoring", config.Metadata["bridge.format"])
	require.EqualValues(t, -1, config.MaxBytes)
	originals, _ := filepath.Glob(filepath.Join(f.dir, "set-aside", stream.Name, "settings-*", "meta.inf"))
	require.Len(t, originals, 1)
}

func TestAStreamThatNATSLeavesOutStopsTheStart(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	meta, err := filestore.ReadMeta(f.events.Dir)
	require.NoError(t, err)
	save := func(meta filestore.Meta) {
		for _, file := range meta.Files() {
			require.NoError(t, os.WriteFile(filepath.Join(f.events.Dir, file.Name), file.Data, 0o600))
		}
	}
	save(f.events.Summed(filestore.Meta{Info: []byte("{")}))
	_, err = f.start()
	require.ErrorContains(t, err, "NATS did not load the stream WEBHOOKS (Error unmarshalling")
	save(meta)
	f.requireMissing()
}

func TestAReadErrorStopsTheStart(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	away := filepath.Join(t.TempDir(), "2.blk")
	require.NoError(t, os.Rename(f.events.BlockPath(2), away))
	require.NoError(t, os.Symlink(t.TempDir(), f.events.BlockPath(2))) // it opens, and cannot be read
	_, err := f.start()
	require.ErrorContains(t, err, "2.blk")
	require.ErrorContains(t, err, "Check the disk")
	require.NoError(t, os.Rename(away, f.events.BlockPath(2)))
	f.requireMissing()
}

func TestAStrayStoreKeyIsNotDamage(t *testing.T) {
	t.Parallel()
	f, other := newFolder(t), newFolder(t, "key")
	require.NoError(t, os.Rename(filepath.Join(other.dir, "store.key"), filepath.Join(f.dir, "store.key")))
	f.keys = other.keys
	_, err := f.start()
	require.ErrorIs(t, err, errStoreKeyStray)
	require.NoDirExists(t, filepath.Join(f.dir, "set-aside"))
}

func TestADamagedNATSConsumerDoesNotStopItsStream(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.with(func(_ *Server, js jetstream.JetStream) {
		for _, name := range []string{"garbled", "empty", "whole"} {
			_, err := js.CreateConsumer(t.Context(), stream.Name, jetstream.ConsumerConfig{Durable: name})
			require.NoError(t, err)
		}
	})
	f.change(filepath.Join(f.events.ConsumersDir(), "garbled", "meta.inf"), func(data []byte) []byte {
		return bytes.Replace(data, []byte("ack_policy"), []byte("ack_policx"), 1)
	})
	f.change(filepath.Join(f.events.ConsumersDir(), "empty", "meta.inf"), func([]byte) []byte { return nil })
	require.Equal(t, 1, f.requireMissing().State.Consumers)
	require.Equal(t, 2, strings.Count(f.errors(), "NATS consumer cannot be loaded"))
	f.requireMissing()
	require.Empty(t, f.errors())
}

func TestAnEmptyBlockCostsNoOtherBlock(t *testing.T) {
	plainAndEncrypted(t, func(f *folder) {
		f.change(f.events.BlockPath(4), func([]byte) []byte { return nil })
		f.change(f.events.BlockPath(2), flip(100))
		require.EqualValues(f, stored, f.requireMissing(append([]uint64{11}, between(31, stored)...)...).State.LastSeq)
	})
}

func TestAPlaceholderReplacesNoBlock(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	m := blockMender{stream: f.events, next: 1}
	require.ErrorIs(t, m.continueAfter(stored), os.ErrExist)
	f.requireMissing()
}

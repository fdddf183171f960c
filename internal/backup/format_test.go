package backup

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/stream"
)

const key = "the key of the backup"

// sample returns a file with one message in each of the named streams.
func sample(t testing.TB, key string, names ...string) []byte {
	var file bytes.Buffer
	w, err := newWriter(&file, key)
	require.NoError(t, err)
	for _, name := range append(names, stream.QuarantineName, stream.Name) {
		require.NoError(t, w.section(section{Config: jetstream.StreamConfig{Name: name}}))
		require.NoError(t, w.message(&jetstream.RawStreamMsg{
			Subject: "a.b", Sequence: 7, Time: time.Unix(0, 100), Data: []byte("body"),
			Header: nats.Header{"Nats-Msg-Id": {"x"}, "Nats-Batch-Id": {"y"}, "Nats-Expected-Last-Sequence": {"6"}},
		}))
	}
	require.NoError(t, w.end(ending{}))
	return file.Bytes()
}

func check(data []byte, keys ...string) error {
	return (&File{keys: keys}).check(context.Background(), bytes.NewReader(data))
}

func unpacked(t testing.TB, file []byte) []byte {
	entries, err := zstd.DecodeTo(nil, file[len(plainLine):])
	require.NoError(t, err)
	return entries
}

func TestLayoutIsAsDocumented(t *testing.T) {
	file := sample(t, "")
	require.Equal(t, "bridge backup 1\n", string(file[:16]))
	const header = "NATS/1.0\r\nNats-Msg-Id: x\r\n\r\n"
	message := slices.Concat([]byte{3}, binary.AppendVarint(nil, 100), []byte{7, byte(len(header)), 4}, []byte("a.b"+header+"body"))
	entries := string(unpacked(t, file))
	require.Equal(t, "NATSARC1", entries[:8])
	require.Equal(t, string(message)+"\x04\x00\x00\x00\x00.end", entries[len(entries)-len(message)-9:])
}

func TestEveryDamageIsRefused(t *testing.T) {
	t.Parallel()
	file := sample(t, "")
	require.NoError(t, check(file))
	whole := unpacked(t, file)
	for i := range file {
		require.Error(t, check(file[:i]), "cut at %d", i)
		changed := slices.Clone(file)
		if changed[i] ^= 0x10; check(changed) == nil { // the compressor leaves a few bits unused
			require.Equal(t, whole, unpacked(t, changed), "changed at %d", i)
		}
	}
	require.ErrorIs(t, check(append(slices.Clone(file), "more"...)), ErrDamaged)
	require.ErrorIs(t, check(sample(t, "", "SOMEONE_ELSES")), ErrDamaged)
	require.ErrorContains(t, check([]byte("listen: :8080\n")), "is not a backup")
	require.ErrorContains(t, check([]byte("bridge backup 2\n")), `has format "2"`)
}

func TestEncryptedFile(t *testing.T) {
	t.Parallel()
	file := sample(t, key)
	require.NoError(t, check(file, "some other key", key))
	require.ErrorIs(t, check(file), ErrKey)
	require.ErrorIs(t, check(file, "some other key"), ErrKey)
	require.ErrorIs(t, check(file[:len(file)-1], key), ErrDamaged)
}

func TestOldServerIsNamed(t *testing.T) {
	require.ErrorContains(t, checkVersion("2.12.4"), "2.15 or later")
	require.NoError(t, checkVersion("2.15.0-RC.1"))
	require.NoError(t, checkVersion("3.0.0"))
}

// FuzzEntries varies what is inside the compression, whose checksum would
// otherwise stop nearly every input.
func FuzzEntries(f *testing.F) {
	f.Add(unpacked(f, sample(f, "", "BRIDGE_KEPT")))
	f.Fuzz(func(t *testing.T, entries []byte) {
		var file File
		if file.check(t.Context(), bytes.NewReader(zstd.EncodeTo([]byte(plainLine), entries))) == nil {
			require.Equal(t, stream.Name, file.parts[len(file.parts)-1].Config.Name)
			require.LessOrEqual(t, file.Events, file.parts[len(file.parts)-1].Last)
		}
	})
}

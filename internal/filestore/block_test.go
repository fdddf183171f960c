package filestore_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/filestore"
)

var (
	storeKeys = map[string]string{"plain": "", "ChaCha20": "one key", "AES": "another key"}
	ciphers   = map[string]server.StoreCipher{"one key": server.ChaCha, "another key": server.AES}
)

// written is the first block of a stream, as the real server wrote it.
type written struct {
	filestore.Stream
	data, key []byte
	// starts has the position of each record, and then the size of the block.
	starts []int
}

func serve(t testing.TB, dir, storeKey string) (jetstream.JetStream, func()) {
	running, err := server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, JetStream: true, StoreDir: dir, JetStreamKey: storeKey, JetStreamCipher: ciphers[storeKey],
	})
	require.NoError(t, err)
	running.Start()
	require.True(t, running.ReadyForConnections(time.Minute))
	conn, err := nats.Connect("", nats.InProcessServer(running))
	require.NoError(t, err)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	return js, func() {
		conn.Close()
		running.Shutdown()
		running.WaitForShutdown()
	}
}

func write(t testing.TB, storeKey string, config jetstream.StreamConfig, bodies [][]byte) written {
	dir := t.TempDir()
	w := written{Stream: filestore.Stream{Name: "S", Dir: filepath.Join(filestore.StreamsDir(filepath.Join(dir, "jetstream")), "S"), StoreKey: storeKey}}
	js, stop := serve(t, dir, storeKey)
	config.Name, config.Subjects = "S", []string{"s.>"}
	_, err := js.CreateStream(t.Context(), config)
	require.NoError(t, err)
	for i, body := range bodies {
		info, err := os.Stat(w.BlockPath(1))
		require.NoError(t, err)
		w.starts = append(w.starts, int(info.Size()))
		_, err = js.Publish(t.Context(), fmt.Sprint("s.", i), body, jetstream.WithMsgID(fmt.Sprint(i)))
		require.NoError(t, err)
	}
	if config.Compression != jetstream.NoCompression {
		require.Eventually(t, func() bool {
			data, _ := os.ReadFile(w.BlockPath(1))
			return bytes.HasPrefix(data, []byte("cmp"))
		}, time.Minute, time.Millisecond)
	}
	stop()
	w.data, err = os.ReadFile(w.BlockPath(1))
	require.NoError(t, err)
	w.key, err = w.ReadKey(1)
	require.NoError(t, err)
	w.starts = append(w.starts, len(w.data))
	return w
}

func (w written) decode(data []byte) *filestore.Block { return w.Decode(1, bytes.Clone(data), w.key) }

func bodiesOf(block *filestore.Block) map[uint64][]byte {
	bodies := map[uint64][]byte{}
	for msg := range block.Messages() {
		bodies[msg.Sequence] = msg.Data
	}
	return bodies
}

// sampleBodies are of many sizes, and some end headers of their own.
func sampleBodies(count int) (bodies [][]byte) {
	for i := range count {
		bodies = append(bodies, bytes.Repeat([]byte([]string{"x", "NATS/1.0\r\n\r\n", "\x00"}[i%3]), i*7%40))
	}
	return bodies
}

func TestAnyFlippedBitCostsAtMostItsRecord(t *testing.T) {
	t.Parallel()
	for name, storeKey := range storeKeys {
		bodies := sampleBodies(5)
		w := write(t, storeKey, jetstream.StreamConfig{}, bodies)
		require.Empty(t, w.decode(w.data).Damage)
		for bit := range 8 * len(w.data) {
			data, at := bytes.Clone(w.data), bit/8
			data[at] ^= 1 << (bit % 8)
			block := w.decode(data)
			require.Len(t, block.Damage, 1, "%s, bit %d", name, bit)
			require.False(t, block.Torn, "%s, bit %d", name, bit)

			hit, _ := slices.BinarySearch(w.starts, at+1)
			within := at - w.starts[hit-1]
			inSize := within < 4 || within == 20 || within == 21 || within >= 25 && within < 29
			want := map[uint64][]byte{}
			for i, body := range bodies {
				if i+1 != hit || inSize {
					want[uint64(i+1)] = body
				}
			}
			require.Equal(t, want, bodiesOf(block), "%s, bit %d", name, bit)
			require.Equal(t, hit == len(bodies) && !inSize, block.Trailing == 1, "%s, bit %d", name, bit)
		}
	}
}

func TestTheServerLoadsEveryUntouchedRecordOfAMendedBlock(t *testing.T) {
	t.Parallel()
	for name, storeKey := range storeKeys {
		bodies := sampleBodies(60)
		w := write(t, storeKey, jetstream.StreamConfig{}, bodies)
		for seed := range uint64(200) {
			random, data := rand.New(rand.NewPCG(seed, 1)), bytes.Clone(w.data)
			for range 1 + random.IntN(4) {
				stretch, zero := data[random.IntN(len(data)):], random.IntN(2) == 0
				for i := range min(len(stretch), 1+random.IntN(512)) {
					if stretch[i] = byte(random.Uint32()); zero {
						stretch[i] = 0
					}
				}
			}
			block := w.decode(data)
			found := bodiesOf(block)
			for i, body := range bodies {
				got, kept := found[uint64(i+1)]
				if from, to := w.starts[i], w.starts[i+1]; kept || bytes.Equal(data[from:to], w.data[from:to]) {
					require.True(t, kept, "%s, seed %d, message %d", name, seed, i+1)
					require.Equal(t, body, got, "%s, seed %d, message %d", name, seed, i+1)
				}
			}
			mended := block.Mended()
			require.Empty(t, w.decode(mended).Damage, "%s, seed %d", name, seed)
			if seed%20 == 0 {
				require.Equal(t, found, w.load(t, mended), "%s, seed %d", name, seed)
			}
		}
	}
}

// load returns the bodies that the server finds in a block.
func (w written) load(t *testing.T, data []byte) map[uint64][]byte {
	require.NoError(t, os.WriteFile(w.BlockPath(1), data, 0o600))
	require.NoError(t, filestore.IgnoreMissing(os.Remove(w.IndexPath())))
	js, stop := serve(t, filepath.Join(w.Dir, "../../../.."), w.StoreKey)
	defer stop()
	s, err := js.Stream(t.Context(), w.Name)
	require.NoError(t, err)
	bodies := map[uint64][]byte{}
	for next := uint64(1); uint64(len(bodies)) < s.CachedInfo().State.Msgs; {
		msg, err := s.GetMsg(t.Context(), next, jetstream.WithGetMsgSubject(">"))
		require.NoError(t, err)
		bodies[msg.Sequence], next = append([]byte{}, msg.Data...), msg.Sequence+1
	}
	return bodies
}

func TestAWriteThatWasCutShortIsTorn(t *testing.T) {
	t.Parallel()
	for name, storeKey := range storeKeys {
		w := write(t, storeKey, jetstream.StreamConfig{}, sampleBodies(3))
		for size := range len(w.data) {
			whole, atEnd := slices.BinarySearch(w.starts, size)
			block := w.decode(w.data[:size])
			if !atEnd {
				require.Equal(t, []filestore.Damage{{From: w.starts[whole-1], To: size}}, block.Damage, "%s, size %d", name, size)
			}
			require.Equal(t, !atEnd, block.Torn, "%s, size %d", name, size)
		}
		require.True(t, w.decode(append(bytes.Clone(w.data), make([]byte, 4096)...)).Torn, name)
		require.False(t, w.decode(append(bytes.Clone(w.data), bytes.Repeat([]byte("junk"), 100)...)).Torn, name)
	}
}

// The key of the checksums is no secret, so a sender could put records in a body.
func TestRecordsInsideABodyAreNotMessages(t *testing.T) {
	t.Parallel()
	inner := write(t, "", jetstream.StreamConfig{}, sampleBodies(5))
	w := write(t, "", jetstream.StreamConfig{}, [][]byte{[]byte("first"), inner.data, []byte("last")})

	damaged := bytes.Clone(w.data)
	damaged[w.starts[2]-1] ^= 1
	require.Equal(t, map[uint64][]byte{1: []byte("first"), 3: []byte("last")}, bodiesOf(w.decode(damaged)))
	require.Equal(t, map[uint64][]byte{1: []byte("first")}, bodiesOf(w.decode(w.data[:w.starts[2]-1])))
}

func TestACompressedBlockIsNotDamage(t *testing.T) {
	t.Parallel()
	bodies := slices.Repeat([][]byte{bytes.Repeat([]byte("x"), 10_000)}, 5)
	w := write(t, "", jetstream.StreamConfig{Compression: jetstream.S2Compression, MaxBytes: 100_000}, bodies)
	block := w.decode(w.data)
	require.Empty(t, block.Damage)
	require.Len(t, bodiesOf(block), 3)
}

func TestMendingUsesNoKeyStreamTwice(t *testing.T) {
	t.Parallel()
	w := write(t, storeKeys["AES"], jetstream.StreamConfig{}, sampleBodies(3))
	damaged := bytes.Clone(w.data)
	damaged[w.starts[2]-1] ^= 1
	first, second := w.decode(damaged).Mended(), w.decode(damaged).Mended()
	require.Equal(t, w.data[:w.starts[1]], first[:w.starts[1]])
	require.Equal(t, w.data[w.starts[2]:], first[w.starts[2]:])
	require.NotEqual(t, first, second, "the cover is not random")
}

func FuzzDecode(f *testing.F) {
	w := write(f, "", jetstream.StreamConfig{}, sampleBodies(4))
	f.Add(w.data)
	f.Add(w.data[3 : len(w.data)-3])
	f.Add(binary.LittleEndian.AppendUint64([]byte("cmp\x01\x10\xff\x06\x00\x00S2sTwO"), 0))
	f.Fuzz(func(t *testing.T, data []byte) {
		block := w.decode(data)
		mended := w.decode(block.Mended())
		require.Empty(t, mended.Damage)
		require.Equal(t, slices.Collect(block.Messages()), slices.Collect(mended.Messages()))
	})
}

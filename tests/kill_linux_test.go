package tests

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/integrity"
	"github.com/bridge/bridge/internal/seal"
	"github.com/bridge/bridge/internal/seal/sealtest"
	"github.com/bridge/bridge/internal/storage"
	"github.com/bridge/bridge/stream"
)

const (
	eventsFolder = "bridge-data/jetstream/$G/streams/WEBHOOKS/"
	// Of the events in the store that is killed, a prune removes the finished
	// ones, and copies the one that is a dead letter.
	killedEvents, killedFinished, killedDead = 9, 5, 2
	pickyConsumer                            = "consumers: {picky: {sources: [funds], retry: {attempts: 1}, exec: [sh, -c, '! grep -q poison']}}\n"
)

// paddedOrder is an event of which three fill a block of a small stream.
func paddedOrder(id uint64) []byte {
	reason := strings.Repeat("x", 9000)
	if id == killedDead {
		reason += "poison"
	}
	return standin.FundsEvent{OrderID: id, FailReason: reason}.Body()
}

// storeToKill returns a stopped site whose next start has files to mend, and the
// bodies of its events by offset.
func storeToKill(t *testing.T, config string) (*site, map[uint64]string) {
	s := newSite(t, config+"stream: {dedup_window: 1s, max_bytes: 120000}\n")
	bridge := s.serve()
	bodies := map[uint64]string{}
	for id := uint64(1); id <= killedEvents; id++ {
		if id == killedFinished+1 {
			s.awaitConsumers()
			s.run("consumers", "pause", "picky")
		}
		bodies[id] = string(paddedOrder(id))
		require.Equal(t, "200 RECEIVED", s.sendFunds([]byte(bodies[id])))
	}
	s.awaitPrunable(killedFinished)
	require.NoError(t, bridge.Stop())
	if sealed, err := os.ReadFile(s.path("bridge-data/store.key")); err == nil {
		storeKey, err := seal.OpenText(string(sealed), firstKey)
		require.NoError(t, err)
		s.write("bridge-data/store.key", sealtest.Text(t, storeKey, firstKey))
	}
	// Both can be mended without loss: the second is in a record's size.
	for _, name := range []string{"meta.sum", "msgs/3.blk"} {
		data, err := os.ReadFile(s.path(eventsFolder + name))
		require.NoError(t, err)
		data[1] ^= 1
		s.write(eventsFolder+name, string(data))
	}
	return s, bodies
}

func TestAKillAtAnyFileOperationLosesNothing(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"plain": "", "encrypted": encryption(firstKey)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := embeddedNATS + fundsSource + pickyConsumer + config
			original, bodies := storeToKill(t, config)
			// A kill loses nothing that was written, so syncs would only take time.
			data, err := os.MkdirTemp("/dev/shm", "bridge-kill-")
			require.NoError(t, err)
			defer os.RemoveAll(data)
			// One run starts, mends, changes the settings of two streams, and prunes.
			s := newSite(t, config+"data_dir: "+data+"\nstream: {dedup_window: 1001ms, max_age: 1001ms, max_bytes: 1GiB}\n")
			for operations, pruned := 1, false; !pruned; operations++ {
				require.NoError(t, os.RemoveAll(data))
				require.NoError(t, os.CopyFS(data, os.DirFS(original.path("bridge-data"))))
				left := operations
				pruned = s.serveTraced(`"message":"pruned"`, func(call systemCall) bool {
					if call.changesFiles(data) {
						left--
					}
					return left == 0
				})
				first := s.requireAllKept(bodies, fmt.Sprintf("after %d file operations", operations))
				if pruned {
					require.EqualValues(t, killedFinished+1, first)
					require.Greater(t, operations, 50, "the tracer has missed operations")
					s.run("store", "check")
					t.Logf("killed it %d times", operations)
				}
			}
		})
	}
}

// requireAllKept opens the store, finds each event that was not to be pruned, and
// returns the first offset.
func (s *site) requireAllKept(bodies map[uint64]string, when string) (first uint64) {
	t := s.t
	config, err := conf.LoadStore(s.path("bridge.yaml"))
	require.NoError(t, err)
	store, err := storage.ForCommand(t.Context(), config)
	require.NoError(t, err, when)
	defer store.Close()
	info, err := store.Info(t.Context())
	require.NoError(t, err, when)
	require.LessOrEqual(t, info.State.FirstSeq, uint64(killedFinished+1), when)
	require.EqualValues(t, killedEvents, info.State.LastSeq, when)
	for offset := info.State.FirstSeq; offset <= killedEvents; offset++ {
		e, err := store.Event(t.Context(), offset)
		require.NoError(t, err, when)
		require.Equal(t, bodies[offset], string(e.Body), when)
	}
	picky, err := consumers.Open(t.Context(), store.Store, "picky")
	require.NoError(t, err, when)
	var dead []string
	for letter, err := range picky.DeadLetters(t.Context(), 0) {
		require.NoError(t, err, when)
		dead = append(dead, string(letter.Body))
	}
	require.Equal(t, []string{bodies[killedDead]}, dead, when)

	// This is `bridge store check`, without the cost of another start.
	scrubbed, err := store.Server.Scrub(t.Context(), nil)
	require.NoError(t, err, when)
	require.Empty(t, scrubbed.Damaged, when)
	report, err := integrity.Check(t.Context(), store.Store, nil)
	require.NoError(t, err, when)
	require.Empty(t, report.Findings, when)
	return info.State.FirstSeq
}

// A killed process may leave events that were written and never synced. A retry
// of one is answered as a duplicate, with no write that would sync it.
func TestAStartSyncsTheEventsBeforeItReceives(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	bridge := s.serve()
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(1)))
	bridge.Kill()

	var synced []string
	s.serveTraced(`"message":"receiving"`, func(call systemCall) bool {
		if _, name, found := strings.Cut(call.file(), "/"+stream.Name+"/"); found && call.number == unix.SYS_FSYNC {
			synced = append(synced, name)
		}
		return false
	})
	require.Subset(t, synced, []string{"msgs", "msgs/1.blk"})
}

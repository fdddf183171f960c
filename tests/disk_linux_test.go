package tests

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

// smallDisk returns a folder on a file system of its own. The mount is private
// to a process that ends with the test.
func smallDisk(t *testing.T, size string) string {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=$1 none "$2" && echo mounted && exec sleep 600`, "sh", size, dir)
	holder, err := rig.Start(cmd)
	if err == nil {
		t.Cleanup(holder.Kill)
		_, err = holder.WaitLine(t.Context(), "mounted")
	}
	if err != nil {
		t.Skipf("cannot mount a small file system here: %v", err)
	}
	return fmt.Sprintf("/proc/%d/root%s", cmd.Process.Pid, dir)
}

// occupy writes a file until it has size bytes or the disk is full.
func occupy(t *testing.T, path string, size int) {
	t.Helper()
	if err := os.WriteFile(path, make([]byte, size), 0o600); err != nil {
		require.ErrorIs(t, err, syscall.ENOSPC)
	}
}

// flood sends distinct events from several senders, each until it is refused
// for want of storage, and returns the ids of the orders that were acknowledged.
func (s *site) flood(senders, size int, midway func(sent uint64)) []uint64 {
	var next atomic.Uint64
	var mu sync.Mutex
	var acknowledged []uint64
	var group sync.WaitGroup
	padding := strings.Repeat("x", size)
	for range senders {
		group.Go(func() {
			for {
				id := next.Add(1)
				midway(id)
				switch answer := s.sendFunds(standin.FundsEvent{OrderID: id, FailReason: padding}.Body()); answer {
				case "200 RECEIVED":
					mu.Lock()
					acknowledged = append(acknowledged, id)
					mu.Unlock()
				case "503 FAILED":
					return
				}
			}
		})
	}
	group.Wait()
	return acknowledged
}

func (s *site) requireStored(orders []uint64) {
	s.t.Helper()
	stored := map[string]int{}
	for line := range strings.Lines(s.run("events")) {
		stored[strings.Fields(line)[5]]++
	}
	for _, id := range orders {
		require.Equal(s.t, 1, stored[fmt.Sprint(id)], "order %d", id)
	}
}

func TestLargeBodiesStopShortOfAFullDisk(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t, "160m")
	occupy(t, disk+"/ballast", 64<<20)
	s := newSite(t, embeddedNATS+fundsSource+"data_dir: "+disk+"/data\nstream: {dedup_window: 1s}\n")
	bridge := s.serve()

	acknowledged := s.flood(6, 8<<20-1<<10, func(uint64) {})
	require.NotEmpty(t, acknowledged)
	for id := uint64(1000); s.adminStatus("/readyz") == 200; id++ { // use up what was reserved for those in flight
		s.sendFunds(standin.FundsEvent{OrderID: id, FailReason: strings.Repeat("x", 2<<20)}.Body())
	}
	require.Equal(t, "503 FAILED", s.sendFunds(order(2000)))
	var usage syscall.Statfs_t
	require.NoError(t, syscall.Statfs(disk, &usage))
	require.Greater(t, int64(usage.Bavail)*usage.Bsize, int64(8<<20), "half of the default floor is left")
	s.requireStored(acknowledged)

	require.NoError(t, os.Remove(disk+"/ballast"))
	eventually(t, func() error { return differs(s.adminStatus("/readyz"), 200) })
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(2000)))

	// Pruning needs no room from anyone else.
	occupy(t, disk+"/ballast", 70<<20)
	require.Equal(t, 503, s.adminStatus("/readyz"))
	eventually(t, func() error {
		s.run("prune", "--yes")
		return differs(s.adminStatus("/readyz"), 200)
	})
	require.NoError(t, bridge.Stop())
	require.Equal(t, 2, strings.Count(bridge.Output(), "refusing events until there is room"))
	require.Equal(t, 2, strings.Count(bridge.Output(), "accepting events again"))
	require.NotContains(t, bridge.Output(), "stopped writing")
}

func TestRecoversAfterAnotherProgramFillsTheDisk(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"plain": "", "encrypted": encryption(firstKey)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := smallDisk(t, "64m")
			// With a floor this low the guard is always too late.
			s := newSite(t, embeddedNATS+fundsSource+config+"data_dir: "+disk+"/data\nstream: {min_free_disk: 1}\n"+
				"consumers: {count: {sources: [funds], exec: [true], types: [none]}}\n")
			bridge := s.serve()

			acknowledged := s.flood(48, 8<<10, func(sent uint64) {
				if sent == 300 {
					occupy(t, disk+"/ballast", 64<<20)
				}
			})
			_, err := bridge.WaitLine(t.Context(), "stopped writing")
			require.NoError(t, err)
			require.Equal(t, 503, s.adminStatus("/readyz"))

			require.NoError(t, os.Remove(disk+"/ballast"))
			eventually(t, func() error { return differs(s.sendFunds(order(100_000)), "200 RECEIVED") })
			require.Equal(t, 200, s.adminStatus("/readyz"))
			require.Equal(t, "409 CONFLICT", s.sendFunds(order(acknowledged[0])), "dedup has survived")
			s.awaitConsumers()
			require.NoError(t, bridge.Stop())
			s.requireStored(append(acknowledged, 100_000))
		})
	}
}

// withDeadLetters returns a serving site on a small disk, of whose events every
// fourth is a dead letter. Their copies would not fit into the reserve at once.
func withDeadLetters(t *testing.T, config string) (s *site, bridge *rig.Receiver, disk string) {
	disk = smallDisk(t, "80m")
	s = newSite(t, embeddedNATS+fundsSource+pickyConsumer+"data_dir: "+disk+"/data\n"+config)
	bridge = s.serve()
	for id := range uint64(4 * diskDeadLetters) {
		reason := strings.Repeat("x", 512<<10)
		if id%4 == 0 {
			reason += "poison"
		}
		require.Equal(t, "200 RECEIVED", s.sendFunds(standin.FundsEvent{OrderID: id + 1, FailReason: reason}.Body()))
	}
	s.awaitPrunable(4 * diskDeadLetters)
	return s, bridge, disk
}

const diskDeadLetters = 24

func (s *site) awaitPrunable(events int) {
	s.t.Helper()
	eventually(s.t, func() error {
		plan, _, _ := strings.Cut(s.run("prune", "--dry-run"), ",")
		return differs(plan, fmt.Sprint("would remove ", events, " events"))
	})
}

func (s *site) requirePrunedAndReceiving() {
	s.t.Helper()
	eventually(s.t, func() error { return differs(s.adminStatus("/readyz"), 200) })
	require.Equal(s.t, diskDeadLetters, strings.Count(s.run("dead", "list", "--json"), "xpoison"))
	require.Equal(s.t, "200 RECEIVED", s.sendFunds(order(1000)))
}

func TestPruneNeedsNoFreeSpace(t *testing.T) {
	t.Parallel()
	const window = "stream: {dedup_window: 1s}\n"
	prune := func(s *site, disk string) {
		occupy(s.t, disk+"/more ballast", 80<<20)
		require.Contains(s.t, s.run("prune", "--yes"), fmt.Sprint("removed ", 4*diskDeadLetters, " events"))
	}
	t.Run("stopped", func(t *testing.T) {
		t.Parallel()
		s, bridge, disk := withDeadLetters(t, window+encryption(firstKey))
		bridge.Kill()
		prune(s, disk)
		s.serve()
		s.requirePrunedAndReceiving()
	})
	t.Run("wedged", func(t *testing.T) {
		t.Parallel()
		s, bridge, disk := withDeadLetters(t, window)
		occupy(t, disk+"/ballast", 80<<20)
		// No guard stands before a write that goes straight to NATS.
		store, err := stream.DialDir(t.Context(), disk+"/data")
		require.NoError(t, err)
		defer store.Close()
		require.NoError(t, store.JetStream().Conn().Publish("webhooks.funds.x", make([]byte, 1<<20)))
		_, err = bridge.WaitLine(t.Context(), "stopped writing")
		require.NoError(t, err)
		prune(s, disk)
		s.requirePrunedAndReceiving()
		reserve, err := os.Stat(disk + "/data/reserve")
		require.NoError(t, err)
		require.EqualValues(t, 10<<20, reserve.Size(), "it is ready for the next time")
	})
	t.Run("by max_age", func(t *testing.T) {
		t.Parallel()
		s, bridge, disk := withDeadLetters(t, window)
		require.NoError(t, bridge.Stop())
		occupy(t, disk+"/ballast", 80<<20)
		s.configure(embeddedNATS + fundsSource + pickyConsumer + "data_dir: " + disk + "/data\nstream: {dedup_window: 1s, max_age: 1s}\n")
		bridge = s.serve()
		_, err := bridge.WaitLine(t.Context(), `"message":"pruned"`)
		require.NoError(t, err)
		s.requirePrunedAndReceiving()
	})
}

func TestRestoreRefusesADiskThatIsTooSmall(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	s.serve()
	require.Equal(t, "200 RECEIVED", s.sendFunds(standin.FundsEvent{FailReason: strings.Repeat("x", 4<<20)}.Body()))
	s.run("backup", "all.backup")

	small := newSite(t, "data_dir: "+smallDisk(t, "4m")+"/data\n")
	require.Contains(t, small.fail("restore", filepath.Join(s.dir, "all.backup")), "the backup needs 4.0 MiB")
	require.Empty(t, small.events())
}

func TestSudoLeavesTheServiceItsFiles(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as two users")
	}
	t.Parallel()
	source := newSite(t, embeddedNATS+fundsSource)
	source.serve()
	require.Equal(t, "200 RECEIVED", source.sendFunds(order(1)))
	source.run("backup", "all.backup")

	const service = 54321
	s := newSite(t, embeddedNATS+fundsSource+encryption(firstKey))
	data := filepath.Join(s.dir, "bridge-data")
	require.NoError(t, os.Mkdir(data, 0o700))
	if err := os.Chown(data, service, service); err != nil {
		t.Skipf("there is no second user here: %v", err)
	}
	s.run("restore", filepath.Join(source.dir, "all.backup"))
	require.Len(t, s.events(), 1)
	files := 0
	require.NoError(t, filepath.Walk(data, func(path string, info fs.FileInfo, err error) error {
		require.NoError(t, err)
		require.EqualValues(t, service, info.Sys().(*syscall.Stat_t).Uid, path)
		files++
		return nil
	}))
	require.Greater(t, files, 10)
}

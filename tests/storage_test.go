package tests

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

const (
	firstKey  = "the first key of the store"
	secondKey = "the second key of the store"

	// ledger notes each event in a file, and gives up on those that say "poison".
	ledger = `consumers:
  ledger:
    sources: [funds]
    retry: {attempts: 1}
    exec: [sh, -c, 'if grep -q poison; then exit 1; else echo handled >> handled.txt; fi']
`
)

func encryption(key string) string { return fmt.Sprintf("encryption: {key: %q}\n", key) }

func poison(id uint64) []byte { return standin.FundsEvent{OrderID: id, FailReason: "poison"}.Body() }

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

// awaitConsumers waits until every consumer has finished every event.
func (s *site) awaitConsumers() {
	s.t.Helper()
	eventually(s.t, func() error {
		output, err := s.command("consumers", "list", "--json").Output()
		if err != nil {
			return err
		}
		return differs(bytes.Count(output, []byte(`"lag":0,`)), bytes.Count(output, []byte("\n")))
	})
}

// handled returns how often the ledger has succeeded at this site.
func (s *site) handled() int {
	text, _ := os.ReadFile(s.path("handled.txt"))
	return bytes.Count(text, []byte("\n"))
}

// contents returns what an operator can see of the store.
func (s *site) contents() string {
	s.t.Helper()
	return s.run("events", "--json") + s.run("quarantine", "list", "--json") + s.run("dead", "list", "--json")
}

// holds reports whether any file below a path has text in the clear.
func holds(t *testing.T, path, text string) (found bool) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			found = found || bytes.Contains(data, []byte(text))
		}
		return err
	}))
	return found
}

// usedSite returns a serving site with three events, of which one is a dead
// letter, and a conflict.
func usedSite(t *testing.T, config string) (*site, *rig.Receiver) {
	t.Helper()
	s := newSite(t, embeddedNATS+fundsSource+ledger+config)
	bridge := s.serve()
	for _, body := range [][]byte{order(1), poison(2), order(3)} {
		require.Equal(t, "200 RECEIVED", s.sendFunds(body))
	}
	require.Equal(t, "409 CONFLICT", s.sendFunds(poison(1)))
	s.awaitConsumers()
	return s, bridge
}

// requireCarriesOn checks that a serving site behaves as that of usedSite would.
func (s *site) requireCarriesOn() {
	s.t.Helper()
	eventually(s.t, func() error { return differs(s.sendFunds(order(1)), "200 DUPLICATE") })
	require.Equal(s.t, "200 RECEIVED", s.sendFunds(order(4)))
	s.awaitConsumers()
	require.Equal(s.t, 1, s.handled(), "only the new event is handed over")
	eventually(s.t, func() error { return differs(len(s.events("--from", "4", "--to", "4")), 1) })
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	s, bridge := usedSite(t, "")
	output, err := s.command("backup", "live.backup").CombinedOutput()
	require.NoError(t, err)
	require.Equal(t, "wrote 3 events, 1 quarantined request and 1 consumer to live.backup\n", string(output), "no progress bar in a pipe")
	require.Contains(t, s.fail("backup", "live.backup"), "--force")
	require.Contains(t, s.fail("restore", "live.backup"), "not empty")
	want := s.contents()
	require.NoError(t, bridge.Stop())
	s.run("backup", "stopped.backup")
	s.run("backup", "stopped.backup", "--force")
	require.Contains(t, s.run("restore", "--dry-run", "live.backup"), "is whole and holds 3 events")

	t.Run("stopped", func(t *testing.T) {
		t.Parallel()
		next := newSite(t, embeddedNATS+fundsSource+ledger)
		require.NoError(t, next.serve().Stop(), "a store that was merely created is empty")
		require.Contains(t, next.run("restore", s.path("live.backup")), "restored 3 events")
		require.Equal(t, want, next.contents())
		next.serve()
		next.requireCarriesOn()
	})
	t.Run("serving", func(t *testing.T) {
		t.Parallel()
		next := newSite(t, embeddedNATS+fundsSource+ledger)
		next.serve()
		next.run("restore", s.path("stopped.backup"))
		require.Equal(t, want, next.contents())
		next.requireCarriesOn()
	})
}

func TestProgressBarOnATerminal(t *testing.T) {
	if _, err := exec.LookPath("script"); err != nil || runtime.GOOS != "linux" {
		require.False(t, os.Getenv("CI") == "true" && runtime.GOOS == "linux", "script is missing")
		t.Skip("it takes util-linux's script to make a terminal")
	}
	t.Parallel()
	s, _ := usedSite(t, "")
	require.Regexp(t, `backing up 100%.*3/3`, s.onTerminal("backup", "all.backup"))
	require.Regexp(t, `restoring 100%.*3/3`, newSite(t, "").onTerminal("restore", s.path("all.backup")))
}

func (s *site) onTerminal(command, file string) string {
	s.t.Helper()
	cmd := exec.Command("script", "--quiet", "--return", "--command", fmt.Sprintf("'%s' %s '%s'", program(s.t), command, file), os.DevNull)
	cmd.Dir = s.dir
	output, err := cmd.CombinedOutput()
	require.NoError(s.t, err, "%s", output)
	return string(output)
}

func TestOutgrowTheEmbeddedServer(t *testing.T) {
	t.Parallel()
	s, _ := usedSite(t, encryption(firstKey))
	s.run("backup", "all.backup")

	cluster := startNATS(t, rig.NATSOptions{Nodes: 3})
	next := newSite(t, externalNATS(cluster.URL())+fundsSource+ledger)
	require.Contains(t, next.fail("restore", s.path("all.backup")), "--key-file")
	next.write("key.txt", firstKey+"\r\n")
	next.run("restore", s.path("all.backup"), "--key-file", "key.txt")
	for _, node := range cluster.Nodes {
		require.True(t, holds(t, node.Dir, "transfer.completed"), "%s has no copy yet", node.Dir)
	}

	store, err := stream.Dial(t.Context(), stream.Server{URL: cluster.URL()})
	require.NoError(t, err)
	defer store.Close()
	var info *jetstream.StreamInfo
	for _, name := range []string{consumers.StreamPrefix + "ledger", stream.QuarantineName, stream.Name} {
		restored, err := store.JetStream().Stream(t.Context(), name)
		require.NoError(t, err)
		info = restored.CachedInfo()
		require.Equal(t, 3, info.Config.Replicas, name)
		require.Len(t, info.Cluster.Replicas, 2, name)
	}

	// The server that took the upload goes, and the copies must do.
	leader := cluster.Nodes[slices.IndexFunc(cluster.Nodes, func(node *rig.Node) bool { return filepath.Base(node.Dir) == info.Cluster.Leader })]
	leader.Kill()
	eventually(t, func() error { return next.try("backup", "--force", "cluster.backup") })
	require.NoError(t, leader.Start(t.Context()))
	back := newSite(t, "")
	back.run("restore", next.path("cluster.backup"))
	require.Equal(t, s.contents(), back.contents())

	eventually(t, func() error { return next.try("events") })
	next.serve()
	next.requireCarriesOn()
}

func TestEncryptionAtRest(t *testing.T) {
	t.Parallel()
	s, bridge := usedSite(t, encryption(firstKey))
	want := s.contents()
	base := embeddedNATS + fundsSource + ledger

	// The running bridge has the key, so a backup must make sure of the config's.
	for config, problem := range map[string]string{"": "is encrypted; set encryption.key", encryption(secondKey): "another key"} {
		s.configure(base + config)
		require.Equal(t, want, s.contents())
		require.Contains(t, s.fail("backup", "all.backup"), problem)
		require.Contains(t, s.fail("check"), problem)
	}
	s.configure(base + encryption(firstKey))
	require.Contains(t, s.run("backup", "all.backup"), "encrypted")
	bridge.Kill()
	require.False(t, holds(t, s.path("bridge-data"), "transfer"))

	for config, problem := range map[string]string{"": "is encrypted; set encryption.key", encryption(secondKey): "another key"} {
		s.configure(base + config)
		require.Contains(t, s.fail("serve"), problem)
		require.Contains(t, s.fail("events"), problem)
	}
	rotating := fmt.Sprintf("encryption: {key: %q, old_key: %q}\n", secondKey, firstKey)
	s.configure(base + rotating)
	s.run("check")
	require.NoError(t, s.serve().Stop())
	s.configure(base + encryption(firstKey))
	require.Contains(t, s.fail("serve"), "another key")
	s.configure(base + encryption(secondKey))
	require.Equal(t, want, s.contents())

	next := newSite(t, encryption(secondKey))
	require.Contains(t, next.fail("restore", s.path("all.backup")), "is encrypted")
	next.configure(rotating)
	next.run("restore", s.path("all.backup"))
	require.Equal(t, want, next.contents())
	require.False(t, holds(t, next.path("bridge-data"), "transfer"))
}

func TestEncryptAnExistingStore(t *testing.T) {
	t.Parallel()
	s, bridge := usedSite(t, "")
	want := s.contents()
	require.NoError(t, bridge.Stop())
	require.True(t, holds(t, s.path("bridge-data"), "transfer"))
	require.Contains(t, s.fail("backup", "gone/all.backup"), "cannot write gone/all.backup: no such file")
	s.run("backup", "all.backup")

	s.configure(embeddedNATS + fundsSource + encryption(firstKey))
	require.Contains(t, s.fail("serve"), "is not encrypted")
	s.configure(encryption(firstKey) + "data_dir: encrypted\n")
	s.run("restore", "all.backup")
	require.Equal(t, want, s.contents())
	require.False(t, holds(t, s.path("encrypted"), "transfer"))
}

func TestFloorAboveTheFreeDisk(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource+"stream: {min_free_disk: 1000PB}\n")
	bridge := s.serve()
	require.Equal(t, "503 FAILED", s.sendFunds(order(1)))
	require.Equal(t, "503 FAILED", s.sendFunds([]byte("unreadable, so bound for the quarantine")))
	require.Equal(t, 503, s.adminStatus("/readyz"))
	require.Equal(t, 200, s.adminStatus("/healthz"))
	require.Empty(t, s.contents())
	require.Equal(t, 1, strings.Count(bridge.Output(), "refusing events until there is room"))
}

func TestPrune(t *testing.T) {
	t.Parallel()
	const window = "stream: {dedup_window: 1s}\n"
	s, bridge := usedSite(t, window)
	letters := s.run("dead", "list", "--json")
	s.run("consumers", "pause", "ledger")
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(4)))
	const plan = "would remove 3 events, offsets 1 to 3\nkeeping 1 event from offset 4 on, as consumer ledger has not finished it\n"
	eventually(t, func() error { return differs(s.run("prune", "--dry-run", "--yes"), plan) })
	require.Contains(t, s.fail("prune"), "not confirmed")
	require.Contains(t, s.run("prune", "--yes", "--before", "1h"), "nothing to remove")
	require.NoError(t, bridge.Stop())

	s.configure(embeddedNATS + fundsSource + window + ledger + "  later: {sources: [funds], exec: [true]}\n")
	require.Contains(t, s.run("prune", "--yes"), "consumer later has not started yet")
	require.Len(t, s.events(), 4)

	s.configure(embeddedNATS + fundsSource + window + ledger)
	agree := s.command("prune")
	agree.Stdin = strings.NewReader("y\n")
	output, err := agree.Output()
	require.NoError(t, err)
	require.Equal(t, plan+"removed 3 events, offsets 1 to 3\n", string(output))
	require.Len(t, s.events(), 1)
	require.Equal(t, letters, s.run("dead", "list", "--json"))
}

func TestMaxAgeWithTwoBridges(t *testing.T) {
	t.Parallel()
	config := externalNATS(startNATS(t, rig.NATSOptions{}).URL()) + fundsSource + ledger + "stream: {dedup_window: 1s, max_age: 1s}\n"
	one, two := newSite(t, config), newSite(t, config)
	one.serve()
	two.serve()
	for id := range uint64(3) {
		require.Equal(t, "200 RECEIVED", one.sendFunds(order(id)))
	}
	one.awaitConsumers()
	one.run("consumers", "pause", "ledger")
	require.Equal(t, "200 RECEIVED", two.sendFunds(order(3)))
	eventually(t, func() error {
		return differs(one.run("prune", "--dry-run"), "nothing to remove\nkeeping 1 event from offset 4 on, as consumer ledger has not finished it\n")
	})
	one.run("consumers", "resume", "ledger")
	eventually(t, func() error { return differs(len(one.events()), 0) })
	require.Equal(t, 4, one.handled()+two.handled())
}

func TestConsumersSkipNothingAfterTheStreamsAreDeleted(t *testing.T) {
	t.Parallel()
	s, bridge := usedSite(t, "")
	store, err := stream.DialDir(t.Context(), s.path("bridge-data"))
	require.NoError(t, err)
	defer store.Close()
	s.run("backup", "all.backup")

	require.NoError(t, store.JetStream().DeleteStream(t.Context(), stream.QuarantineName))
	eventually(t, func() error { return differs(s.sendFunds(poison(1)), "409 CONFLICT") })
	require.NoError(t, store.JetStream().DeleteStream(t.Context(), stream.Name))
	eventually(t, func() error { return differs(s.sendFunds(order(4))[:3], "200") })
	eventually(t, func() error { return differs(s.handled(), 3) })
	s.awaitConsumers()

	require.NoError(t, bridge.Stop())
	for _, name := range []string{stream.Name, stream.QuarantineName} {
		require.NoError(t, os.RemoveAll(s.path("bridge-data/jetstream/$G/streams/"+name)))
	}
	require.Contains(t, s.fail("restore", "all.backup"), "a consumer has read")
	s.serve()
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(5)))
	eventually(t, func() error { return differs(s.handled(), 4) })
}

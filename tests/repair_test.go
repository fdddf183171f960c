package tests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/internal/integrity"
	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

// damageSite is a site with the consumers "early" and "late", and what they were sent.
type damageSite struct {
	*site
	mu    sync.Mutex
	calls map[string]map[string]int // by consumer and order
}

func newDamageSite(t *testing.T, config string) *damageSite {
	s := &damageSite{calls: map[string]map[string]int{"early": {}, "late": {}}}
	app := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls[r.URL.Path[1:]][r.Header.Get("Bridge-Resource-Id")]++
	}))
	t.Cleanup(app.Close)
	s.site = newSite(t, config+fundsSource+fmt.Sprintf(`consumers:
  early: {sources: [funds], http: {url: "%[1]s/early"}}
  late: {sources: [funds], http: {url: "%[1]s/late"}}
`, app.URL))
	return s
}

// sendLarge sends the orders from first to last, of which 40 fill a block of 8 MiB.
func (s *site) sendLarge(first, last uint64) {
	s.t.Helper()
	for id := first; id <= last; id++ {
		body := standin.FundsEvent{OrderID: id, FailReason: fmt.Sprintf("<%d>%s", id, strings.Repeat("x", 200<<10))}.Body()
		eventually(s.t, func() error { return differs(s.sendFunds(body)[:3], "200") })
	}
}

// awaitCalls waits until a consumer has had so many orders, and checks that it had each once.
func (s *damageSite) awaitCalls(consumer string, want int) {
	s.t.Helper()
	var calls map[string]int
	eventually(s.t, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		calls = maps.Clone(s.calls[consumer])
		return differs(len(calls), want)
	})
	for id, count := range calls {
		require.Equal(s.t, 1, count, "%s got order %s", consumer, id)
	}
}

// findings runs `store check`, which must fail if it finds anything.
func (s *site) findings() (found []integrity.Finding) {
	s.t.Helper()
	var stderr bytes.Buffer
	check := s.command("store", "check", "--json")
	check.Stderr = &stderr
	output, err := check.Output()
	for line := range bytes.Lines(output) {
		found = append(found, integrity.Finding{})
		require.NoError(s.t, json.Unmarshal(line, &found[len(found)-1]))
	}
	require.Equal(s.t, len(found) > 0, err != nil, "%s%s", output, &stderr)
	return found
}

func (s *site) awaitLost(want uint64) {
	s.t.Helper()
	s.expectMetrics(figures{"bridge_store_lost_events": float64(want)})
}

func blockPath(store, name string, n int) string {
	return filepath.Join(store, "jetstream", "$G", "streams", name, "msgs", fmt.Sprint(n, ".blk"))
}

func flipBitAt(t *testing.T, path string, at int) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte{data[at] ^ 1}, int64(at))
	require.NoError(t, err)
}

func halve(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.NoError(t, os.Truncate(path, info.Size()/2))
}

func TestDamageIsNamedCountedAndRepaired(t *testing.T) {
	t.Parallel()
	block := func(s *site, n int) string { return blockPath(s.path("bridge-data"), stream.Name, n) }
	for name, c := range map[string]struct {
		config   string
		damage   func(*testing.T, *site)
		from, to uint64
	}{
		"a bit":                   {"", func(t *testing.T, s *site) { flipBitAt(t, block(s, 2), 300<<10) }, 42, 42},
		"a bit, encrypted":        {encryption(firstKey), func(t *testing.T, s *site) { flipBitAt(t, block(s, 2), 300<<10) }, 12, 12},
		"a short block":           {"", func(t *testing.T, s *site) { require.NoError(t, os.Truncate(block(s, 2), 4<<20)) }, 61, 80},
		"the first block":         {"", func(t *testing.T, s *site) { require.NoError(t, os.Remove(block(s, 1))) }, 1, 40},
		"the last block":          {"", func(t *testing.T, s *site) { require.NoError(t, os.Remove(block(s, 3))) }, 81, 90},
		"the stream's own folder": {"", func(t *testing.T, s *site) { require.NoError(t, os.RemoveAll(filepath.Dir(filepath.Dir(block(s, 1))))) }, 1, 90},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newDamageSite(t, embeddedNATS+c.config)
			bridge := s.serve()
			s.run("consumers", "pause", "late")
			s.sendLarge(1, 90)
			s.awaitCalls("early", 90)
			require.Equal(t, "the store is whole: 90 events, 0 quarantined requests and 2 consumers\n", s.run("store", "check"))
			s.run("backup", "good.backup")
			bridge.Kill()
			c.damage(t, s.site)

			bridge = s.serve()
			lost := c.to - c.from + 1
			s.awaitLost(lost)
			_, err := bridge.WaitLine(t.Context(), "the store has lost")
			require.NoError(t, err)
			s.sendLarge(91, 91)
			s.run("consumers", "resume", "late")
			s.awaitCalls("late", 91-int(lost))
			s.awaitCalls("early", 91)
			s.expectMetrics(figures{`bridge_consumer_missed_events{consumer="late"}`: float64(lost), `bridge_consumer_missed_events{consumer="early"}`: 0})

			found := s.findings()
			require.Len(t, found, 1)
			require.Equal(t, []uint64{c.from, c.to, lost}, []uint64{found[0].From, found[0].To, found[0].Count})
			require.Equal(t, []string{"late"}, found[0].Unfinished)
			require.Equal(t, c.from == 1, found[0].After.IsZero())
			require.True(t, found[0].Before.After(found[0].After))
			require.Contains(t, s.fail("backup", "partial.backup"), "the backup lacks what it has lost")
			require.Contains(t, s.run("restore", "--dry-run", "partial.backup"), fmt.Sprint(91-lost, " event"))
			require.Contains(t, s.fail("store", "repair", "--from", "partial.backup"), " lost at offset")

			require.Contains(t, s.run("store", "repair", "--from", "good.backup"), fmt.Sprint("recovered ", lost, " event"))
			s.awaitCalls("late", 91)
			s.awaitConsumers()
			s.awaitCalls("early", 91)
			s.awaitLost(0)
			events := s.events()
			require.Len(t, events, 91)
			require.Equal(t, c.to, events[90].RecoveredFrom)
		})
	}
}

// NATS cuts a block short when it loads one whose framing is damaged.
func TestDamageUnderARunningBridgeIsSetAsideBeforeNATSReadsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource+"stream: {dedup_window: 1s}\n")
	bridge := s.serve()
	s.sendLarge(1, 45)
	eventually(t, func() error { return differs(strings.Contains(s.run("prune", "--dry-run"), "45 events"), true) })
	require.NoError(t, bridge.Stop())
	s.serve()
	flipBitAt(t, blockPath(s.path("bridge-data"), stream.Name, 1), 3) // in the first record's length

	// The background check finds it, unasked.
	s.awaitLost(40)
	require.Contains(t, s.run("store", "repair"), "recovered 40 events")
	s.awaitLost(0)
	require.Len(t, s.events(), 45)
	s.run("backup", "all.backup")
}

// NATS counts a record whose checksum is wrong, and leaves it out when it is read.
func TestARecordThatCannotBeReadIsFoundAndCanBeAccepted(t *testing.T) {
	t.Parallel()
	server := startNATS(t, rig.NATSOptions{})
	node := server.Nodes[0]
	s := newDamageSite(t, externalNATS(server.URL()))
	bridge := s.serve()
	s.run("consumers", "pause", "late")
	s.sendLarge(1, 5)
	s.awaitCalls("early", 5)
	s.run("backup", "good.backup")
	require.NoError(t, bridge.Stop())
	require.NoError(t, node.Stop())
	flipBitAt(t, blockPath(node.Dir, stream.Name, 1), 300<<10)
	require.NoError(t, node.Start(t.Context()))

	// The consumer passes it before anything has noticed.
	s.serve()
	s.run("consumers", "resume", "late")
	s.awaitCalls("late", 4)
	s.awaitLost(1)
	require.Regexp(t, `1 event lost at offset 2, received between \S+ and \S+; not finished by late\n`, s.fail("store", "repair"))
	require.Contains(t, s.run("store", "repair", "--accept"), "accepted the loss of 1 event")
	s.awaitLost(0)
	require.NotContains(t, s.run("store", "repair", "--from", "good.backup"), "recovered")
	s.run("backup", "rest.backup")

	// The sender's own retry still brings it back.
	s.sendLarge(2, 2)
	s.awaitCalls("late", 5)
	s.awaitCalls("early", 5)
}

func TestRepairBringsBackNothingThatWasPrunedOrDropped(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource+ledger+"stream: {dedup_window: 1s}\n")
	s.serve()
	for _, body := range [][]byte{order(1), poison(2), order(3)} {
		require.Equal(t, "200 RECEIVED", s.sendFunds(body))
	}
	for _, body := range []string{"dropped", "lost"} {
		require.Equal(t, "400 MALFORMED", s.sendFunds([]byte(body)))
	}
	s.awaitConsumers()
	s.run("backup", "all.backup")
	s.run("quarantine", "drop", "1")
	eventually(t, func() error { return differs(s.run("prune", "--yes") != "" && len(s.events()) == 0, true) })
	require.Empty(t, s.findings())

	store, err := stream.DialDir(t.Context(), s.path("bridge-data"))
	require.NoError(t, err)
	defer store.Close()
	require.NoError(t, store.JetStream().DeleteStream(t.Context(), stream.KeptName))
	quarantine, err := store.JetStream().Stream(t.Context(), stream.QuarantineName)
	require.NoError(t, err)
	require.NoError(t, quarantine.Purge(t.Context()))
	found := s.findings()
	require.Len(t, found, 2)
	require.Contains(t, found[0].Detail, "1 event lost at offset 2; not finished by ledger", "a dead letter's copy")
	require.Contains(t, found[1].Detail, "1 quarantined request lost at offset 2")

	other, _ := usedSite(t, "")
	other.run("backup", s.path("other.backup"))
	require.Contains(t, s.fail("store", "repair", "--from", "other.backup"), "nothing shows that the backup is of this store")
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(4)))
	require.Equal(t, "200 RECEIVED", other.sendFunds(order(5)))
	other.run("backup", "--force", s.path("other.backup"))
	require.Contains(t, s.fail("store", "repair", "--force", "--from", "other.backup"), "the backup is of another store")

	s.run("store", "repair", "--from", "all.backup")
	require.Len(t, s.events(), 2)
	requests := list[ops.QuarantineRecord](s, "quarantine", "list")
	require.Len(t, requests, 1)
	require.Equal(t, "lost", *requests[0].Text)
	eventually(t, func() error { return differs(strings.Contains(s.run("dead", "list", "--json"), "poison"), true) })
}

// lose deletes events behind the back of the bridge that serves a data folder.
func (s *site) lose(dir string, offsets ...uint64) {
	s.t.Helper()
	store, err := stream.DialDir(s.t.Context(), s.path(dir))
	require.NoError(s.t, err)
	defer store.Close()
	events, err := store.JetStream().Stream(s.t.Context(), stream.Name)
	require.NoError(s.t, err)
	for _, offset := range offsets {
		require.NoError(s.t, events.DeleteMsg(s.t.Context(), offset))
	}
}

func TestARepairGoesByWhichEventAnOffsetStandsFor(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	bridge := s.serve()
	s.sendOrders(1)
	s.run("backup", "monday.backup")
	s.sendOrders(2)
	s.run("backup", "tuesday.backup")
	bridge.Kill()
	s.configure("data_dir: again\n" + embeddedNATS + fundsSource)
	s.run("restore", "monday.backup")
	s.serve()
	s.sendOrders(3)

	// Offset 2 was another event on Tuesday.
	s.lose("again", 1, 2)
	output := s.fail("store", "repair", "--from", "tuesday.backup")
	require.Contains(t, output, "recovered 1 event\n1 event lost at offset 2")

	// The first is lost again, at an offset that no backup has.
	s.lose("again", s.events()[0].Offset)
	require.Contains(t, s.run("store", "repair", "--accept", "--from", "monday.backup"), "recovered 1 event\naccepted the loss of 1 event")
	events := s.events()
	require.Len(t, events, 1)
	require.Equal(t, []string{"1", "1"}, []string{events[0].ResourceID, fmt.Sprint(events[0].RecoveredFrom)})
}

func TestARestoredStoreRemembersItsLosses(t *testing.T) {
	t.Parallel()
	s, bridge := usedSite(t, "")
	store, err := stream.DialDir(t.Context(), s.path("bridge-data"))
	require.NoError(t, err)
	defer store.Close()
	events, err := store.JetStream().Stream(t.Context(), stream.Name)
	require.NoError(t, err)
	require.NoError(t, events.Purge(t.Context(), jetstream.WithPurgeSequence(2)))
	s.fail("backup", "partial.backup")
	bridge.Kill()

	// It goes into a namespace too.
	server := startNATS(t, rig.NATSOptions{})
	s.configure(fmt.Sprintf("nats: {url: %q, server_syncs: true, namespace: live}\n", server.URL()) + fundsSource + ledger)
	said, err := s.command("restore", "partial.backup").CombinedOutput()
	require.NoError(t, err)
	require.Contains(t, string(said), "the store was damaged when this backup was taken: 1 event lost")
	require.Contains(t, s.fail("store", "check"), "1 event lost at offset 1")
	s.run("store", "repair", "--accept")
	s.run("backup", "whole.backup")

	s.configure("data_dir: again\n" + embeddedNATS + fundsSource + ledger)
	s.run("restore", "whole.backup")
	require.Equal(t, "the store is whole: 2 events, 1 quarantined request and 1 consumer\n", s.run("store", "check"))
}

func TestADamagedConsumerStopsUntilItIsRepaired(t *testing.T) {
	t.Parallel()
	s := newDamageSite(t, embeddedNATS)
	bridge := s.serve()
	s.sendLarge(1, 3)
	s.awaitCalls("late", 3)
	s.awaitConsumers()
	require.NoError(t, bridge.Stop())
	require.NoError(t, os.RemoveAll(filepath.Dir(filepath.Dir(blockPath(s.path("bridge-data"), stream.JournalPrefix+"late", 1)))))

	s.serve()
	s.sendLarge(4, 5)
	s.awaitCalls("early", 5)
	s.expectMetrics(figures{`bridge_consumer_blocked{consumer="late"}`: 1, `bridge_consumer_blocked{consumer="early"}`: 0})
	s.awaitCalls("late", 3)
	require.Equal(t, "late", s.findings()[0].Consumer)
	require.Contains(t, s.fail("backup", "partial.backup"), "late")

	require.Contains(t, s.run("store", "repair"), "rebuilt the state of consumer late")
	s.awaitCalls("late", 5)
	s.expectMetrics(figures{`bridge_consumer_blocked{consumer="late"}`: 0})
}

func TestEventsThatNATSRemovesByAgeAreLost(t *testing.T) {
	t.Parallel()
	server := startNATS(t, rig.NATSOptions{})
	s := newDamageSite(t, externalNATS(server.URL())+"stream: {dedup_window: 1s}\n")
	s.serve()
	s.run("consumers", "pause", "late")
	s.sendLarge(1, 3)
	s.awaitCalls("early", 3)
	store, err := stream.Dial(t.Context(), stream.Server{URL: server.URL()})
	require.NoError(t, err)
	defer store.Close()
	info, err := store.Info(t.Context())
	require.NoError(t, err)
	info.Config.MaxAge = info.Config.Duplicates
	_, err = store.JetStream().UpdateStream(t.Context(), info.Config)
	require.NoError(t, err)
	s.awaitLost(3)
	require.Equal(t, []string{"late"}, s.findings()[0].Unfinished)
}

func TestAnExternalServerThatLosesItsTailGivesNoOffsetOutTwice(t *testing.T) {
	t.Parallel()
	server := startNATS(t, rig.NATSOptions{})
	node := server.Nodes[0]
	s := newDamageSite(t, externalNATS(server.URL()))
	s.serve()
	s.sendLarge(1, 9)
	s.awaitCalls("late", 9)
	s.awaitConsumers()
	node.Kill()
	halve(t, blockPath(node.Dir, stream.Name, 1))
	require.NoError(t, node.Start(t.Context()))

	s.sendLarge(10, 20)
	s.awaitCalls("late", 20)
	s.awaitLost(5)
	require.Greater(t, s.events()[4].Offset, uint64(9))
}

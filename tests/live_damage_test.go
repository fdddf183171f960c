package tests

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/stream"
)

func (s *site) block(name string, n int) string { return blockPath(s.path("bridge-data"), name, n) }

func TestEventsOutliveTheBlockThatNATSWritesTo(t *testing.T) {
	t.Parallel()
	for name, path := range map[string]func(*site) string{
		"the block":  func(s *site) string { return s.block(stream.Name, 1) },
		"its stream": func(s *site) string { return filepath.Dir(filepath.Dir(s.block(stream.Name, 1))) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newDamageSite(t, embeddedNATS)
			bridge := s.serve()
			s.run("consumers", "pause", "late")
			s.sendLarge(1, 3)
			s.awaitCalls("early", 3)
			require.NoError(t, os.RemoveAll(path(s.site)))
			_, err := bridge.WaitLine(t.Context(), "the newest block of WEBHOOKS has been deleted")
			require.NoError(t, err)
			s.sendLarge(4, 4)
			s.awaitLost(3)

			require.Contains(t, s.run("store", "repair"), "recovered 3 events")
			bridge.Kill()
			s.serve()
			s.run("consumers", "resume", "late")
			s.awaitCalls("late", 4)
			s.awaitCalls("early", 4)
			require.Empty(t, s.findings())
		})
	}
}

// NATS answers from its cache, so only the files show these.
func TestACheckFindsWhatIsDamagedUnderARunningBridge(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		damage   func(*testing.T, *site)
		from, to uint64
	}{
		"the last record": {func(t *testing.T, s *site) { flipBitAt(t, s.block(stream.Name, 2), 300<<10) }, 42, 42},
		"an older block":  {func(t *testing.T, s *site) { require.NoError(t, os.Remove(s.block(stream.Name, 1))) }, 1, 40},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newDamageSite(t, embeddedNATS)
			bridge := s.serve()
			s.sendLarge(1, 42)
			s.awaitCalls("early", 42)
			s.run("backup", "good.backup")
			c.damage(t, s.site)

			found := s.findings()
			require.Len(t, found, 1)
			require.Equal(t, []uint64{c.from, c.to}, []uint64{found[0].From, found[0].To})
			s.run("store", "repair", "--from", "good.backup")
			require.NoError(t, bridge.Stop())
			s.serve()
			require.Empty(t, s.findings())
			require.Len(t, s.events(), 42)
			s.awaitConsumers()
			s.awaitCalls("early", 42)
		})
	}
}

func TestAQuarantinedRequestThatOnlyNATSsCacheHasIsStoredAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	bridge := s.serve()
	require.Equal(t, "400 MALFORMED", s.sendFunds([]byte("not JSON")))
	s.run("backup", "good.backup")
	flipBitAt(t, s.block(stream.QuarantineName, 1), 200)

	require.Contains(t, s.run("store", "repair", "--from", "good.backup"), "recovered 1 quarantined request")
	require.Len(t, list[ops.QuarantineRecord](s, "quarantine", "list"), 1)
	bridge.Kill()
	s.serve()
	require.Empty(t, s.findings())
	requests := list[ops.QuarantineRecord](s, "quarantine", "list")
	require.Len(t, requests, 1)
	require.Equal(t, "not JSON", *requests[0].Text)
}

func TestADamagedBlockOfStateFailsTheCheckUntilARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	bridge := s.serve()
	s.sendLarge(1, 1)
	require.Empty(t, s.findings())
	flipBitAt(t, s.block(stream.LedgerName, 1), 15) // in the first record's time
	for _, command := range []string{"check", "repair"} {
		require.Contains(t, s.fail("store", command), "restart `bridge serve` to mend the file")
	}
	require.NoError(t, bridge.Stop())
	s.serve()
	require.Empty(t, s.findings())
}

func TestARestoreFollowsTheLossOfTheWholeStore(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	bridge := s.serve()
	s.sendLarge(1, 2)
	s.run("backup", "good.backup")
	require.NoError(t, bridge.Stop())
	require.NoError(t, os.RemoveAll(s.path("bridge-data/jetstream")))

	bridge = s.serve()
	require.Contains(t, bridge.Output(), "had a store, and it is gone")
	s.run("restore", "good.backup")
	s.sendLarge(3, 3)
	require.Empty(t, s.findings())
	require.Len(t, s.events(), 3)
	require.NotContains(t, bridge.Output(), "newest block", "a restore is no loss of a file")
}

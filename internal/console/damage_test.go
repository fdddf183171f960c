package console_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/internal/integrity"
	"github.com/bridge/bridge/internal/sandbox"
	"github.com/bridge/bridge/stream"
)

func TestEveryPageShowsALossUntilItIsAccepted(t *testing.T) {
	t.Parallel()
	const banner = "The store is damaged: 1 event lost, at offset 2."
	s := newSite(t)
	for id := range uint64(3) {
		s.send(sandbox.Funds, standin.FundsEvent{OrderID: id + 1}.Body(), "RECEIVED")
	}
	require.NotContains(t, s.get("/").body, "The store is damaged")
	events, err := s.Store().JetStream().Stream(t.Context(), stream.Name)
	require.NoError(t, err)
	require.NoError(t, events.DeleteMsg(t.Context(), 2))
	require.Eventually(t, func() bool { return strings.Contains(s.get("/").body, banner) }, patience, 20*time.Millisecond)
	for _, path := range []string{"/events", "/consumers", "/dead", "/quarantine"} {
		s.shows(path, banner)
	}

	_, err = integrity.Repair(t.Context(), s.Store(), integrity.RepairOptions{Accept: true})
	require.NoError(t, err)
	require.NotContains(t, s.get("/").body, "The store is damaged")
}

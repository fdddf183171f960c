package tests

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/tests/rig"
)

// A server whose disk fills in the middle of a batch keeps the ids of messages
// that it never synced, and calls their retries duplicates.
func TestNoRetryIsAcknowledgedUnsyncedWhenAnExternalDiskFills(t *testing.T) {
	t.Parallel()
	program, err := natsProgram()
	require.NoError(t, err)
	server, err := rig.NewNATS(program, t.TempDir(), rig.NATSOptions{})
	require.NoError(t, err)
	node := server.Nodes[0]
	// Only the events are on the small disk, so that it fills in a commit and not in staging.
	blocks := filepath.Dir(blockPath(node.Dir, "WEBHOOKS", 1))
	disk, err := rig.NewDisk(blocks, 16<<20)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs root and loop devices: ", err)
	}
	require.NoError(t, err)
	defer disk.Close()
	defer server.Kill()
	require.NoError(t, node.Start(t.Context()))
	s := newSite(t, externalNATS(server.URL())+fundsSource)
	bridge := s.serve()

	const senders, size = 96, 20 << 10
	var sent uint64
	var mu sync.Mutex
	acknowledged := s.flood(senders, size, func(id uint64) {
		mu.Lock()
		defer mu.Unlock()
		sent = max(sent, id)
	})
	require.Equal(t, http.StatusServiceUnavailable, s.adminStatus("/readyz"))

	// The retries reach a bridge that knows nothing of the failure.
	bridge.Kill()
	s.serve()
	var retries sync.WaitGroup
	for id := sent - 2*senders; id <= sent; id++ {
		retries.Go(func() {
			if strings.HasPrefix(s.sendFunds(standin.FundsEvent{OrderID: id, FailReason: strings.Repeat("x", size)}.Body()), "200") {
				mu.Lock()
				defer mu.Unlock()
				acknowledged = append(acknowledged, id)
			}
		})
	}
	retries.Wait()

	node.Kill()
	require.NoError(t, disk.CutPower())
	require.NoError(t, node.Start(t.Context()))
	s.requireStored(acknowledged)
}

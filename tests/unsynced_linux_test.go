package tests

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

const batchSource = `sources:
  items:
    sender:
      signature: {algorithm: token, from: "{query.token}"}
      batch: body.*
      id: "{item.id}"
    secrets: [the-token-of-the-batch-sender]
`

// sendItems posts the items from first to last in one request, and returns the status.
func (s *site) sendItems(first, last int) int {
	var items []string
	for id := first; id <= last; id++ {
		items = append(items, fmt.Sprintf(`{"id":"%d","padding":%q}`, id, strings.Repeat("x", 8<<10)))
	}
	body := strings.NewReader("[" + strings.Join(items, ",") + "]")
	response, err := http.Post(s.url("/webhooks/items?token=the-token-of-the-batch-sender"), "application/json", body)
	require.NoError(s.t, err)
	defer response.Body.Close()
	return response.StatusCode
}

// A server whose disk fills in the middle of a batch keeps the ids of messages
// that it never synced, and calls their retries duplicates.
func TestNoRetryIsAcknowledgedUnsyncedWhenAnExternalDiskFills(t *testing.T) {
	t.Parallel()
	server := startNATS(t, rig.NATSOptions{})
	node := server.Nodes[0]
	// Only the blocks are on the small disk, so that it fills in a commit and not in staging.
	disk, blocks := smallDisk(t, "4m"), filepath.Dir(blockPath(node.Dir, stream.Name, 1))
	require.NoError(t, os.MkdirAll(filepath.Dir(blocks), 0o700))
	require.NoError(t, os.Symlink(disk, blocks))
	s := newSite(t, externalNATS(server.URL())+batchSource)
	bridge := s.serve()
	require.Equal(t, http.StatusOK, s.sendItems(1, 1))
	occupy(t, disk+"/ballast", 3800<<10)

	require.Equal(t, http.StatusServiceUnavailable, s.sendItems(2, 100))
	require.Equal(t, http.StatusServiceUnavailable, s.adminStatus("/readyz"))
	require.Equal(t, http.StatusOK, s.sendItems(1, 1), "this one is known to be synced")
	require.NoError(t, bridge.Stop())
	s.serve()
	require.Equal(t, http.StatusServiceUnavailable, s.sendItems(2, 2), "even from a bridge that knows nothing of the failure")
	require.Equal(t, http.StatusServiceUnavailable, s.adminStatus("/readyz"))

	node.Kill()
	require.NoError(t, os.Remove(disk+"/ballast"))
	require.NoError(t, node.Start(t.Context()))
	eventually(t, func() error { return differs(s.adminStatus("/readyz"), http.StatusOK) })
	require.Equal(t, http.StatusOK, s.sendItems(2, 100))
	require.Len(t, s.events(), 100)
	require.Empty(t, s.findings())
}

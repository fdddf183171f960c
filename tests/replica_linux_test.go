package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/tests/rig"
)

// A replica does not sync its blocks of messages, and after a power cut rebuilds
// them from its Raft log. That has failed on a full disk, so docs/cluster.md asks
// for synchronous writes, which leave nothing to rebuild.
func TestSynchronousWritesKeepAReplicasBlocksThroughAPowerCut(t *testing.T) {
	t.Parallel()
	program, err := natsProgram()
	require.NoError(t, err)
	cluster, err := rig.NewNATS(program, t.TempDir(), rig.NATSOptions{Nodes: 3})
	require.NoError(t, err)
	node := cluster.Nodes[2]
	disk, err := rig.NewDisk(filepath.Join(node.Dir, "jetstream"), 256<<20)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs root and loop devices: ", err)
	}
	require.NoError(t, err)
	defer disk.Close()
	require.NoError(t, disk.WriteThrough())
	defer cluster.Kill()
	for _, n := range cluster.Nodes {
		require.NoError(t, n.Start(t.Context()))
	}
	require.NoError(t, cluster.AwaitCluster(t.Context()))

	// A small max_bytes gives small blocks.
	s := newSite(t, externalNATS(cluster.URL())+fundsSource+"stream: {max_bytes: 120KB}")
	s.serve()
	blocks := filepath.Join(node.Dir, "jetstream", "$G", "streams", "WEBHOOKS", "msgs")
	store := func(id uint64, mark string) {
		body := standin.FundsEvent{OrderID: id, FailReason: mark + strings.Repeat("x", 20<<10)}.Body()
		eventually(t, func() error { return differs(strings.HasPrefix(s.sendFunds(body), "200"), true) })
		eventually(t, func() error { return differs(holds(t, blocks, mark), true) })
	}
	store(1, "the first event")
	store(2, "the second event")

	node.Kill()
	require.NoError(t, disk.CutPower())
	require.True(t, holds(t, blocks, "the first event"))
}

package tests

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/tests/rig"
)

// These tests pin what docs/cluster.md says of nats-server. If one that expects a
// hole fails after an upgrade, the server has been mended and that page is outdated.

func TestTheUnitKeepsAReplicaWholeThroughACrashAndAPowerCut(t *testing.T) {
	t.Parallel()
	for name, protected := range map[string]bool{"with the unit": true, "without it": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := killedWhileCatchingUp(t)
			if protected {
				require.NoError(t, rig.BeforeNATSStart(f.disk.Dir()))
			}
			require.Zero(t, f.startAndCatchUp())
			f.node.Kill()
			require.NoError(t, f.disk.CutPower())
			require.Equal(t, protected, f.startAndCatchUp() == 0)
		})
	}
}

// No step before a start can help here, so the bridge has to compare the replicas.
func TestAPowerCutLeavesAHoleIfALaterBlockOfACatchUpReachedTheDiskFirst(t *testing.T) {
	t.Parallel()
	f := killedWhileCatchingUp(t)
	blocks, err := rig.Blocks(f.disk.Dir(), catchUpStream)
	require.NoError(t, err)
	last, err := os.Open(blocks[len(blocks)-1].Path)
	require.NoError(t, err)
	require.NoError(t, errors.Join(last.Sync(), last.Close(), f.disk.CutPower(), rig.BeforeNATSStart(f.disk.Dir())))
	require.Positive(t, f.startAndCatchUp())
}

const catchUpStream = "CATCHUP"

// follower is the one server of three that has a disk of its own.
type follower struct {
	t         *testing.T
	js        jetstream.JetStream
	node      *rig.Node
	disk      *rig.Disk
	published uint64
}

// killedWhileCatchingUp returns a follower that has written blocks and not synced them.
func killedWhileCatchingUp(t *testing.T) *follower {
	program, err := natsProgram()
	require.NoError(t, err)
	cluster, err := rig.NewNATS(program, t.TempDir(), rig.NATSOptions{Nodes: 3, Links: true})
	require.NoError(t, err)
	f := &follower{t: t, node: cluster.Nodes[2]}
	f.disk, err = rig.NewDisk(filepath.Join(f.node.Dir, "jetstream"), 512<<20)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs root and loop devices: ", err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { cluster.Kill(); _ = f.disk.Close() })
	for _, node := range cluster.Nodes {
		require.NoError(t, node.Start(t.Context()))
	}
	conn, err := nats.Connect(cluster.Nodes[0].Address)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	f.js, err = jetstream.New(conn)
	require.NoError(t, err)
	f.retry(func(ctx context.Context) error {
		_, err := f.js.CreateStream(ctx, jetstream.StreamConfig{Name: catchUpStream, Replicas: 3})
		return err
	})
	require.Zero(t, f.catchUp())

	require.NoError(t, f.node.Stop())
	for range 64 { // four blocks, which make the leader compact its Raft log
		f.publish(512 << 10)
	}
	f.delayLinks(3 * time.Millisecond) // so that the kill comes before the end
	defer f.delayLinks(0)
	require.NoError(t, f.node.Start(t.Context()))
	eventually(t, func() error {
		blocks, _ := rig.Blocks(f.disk.Dir(), catchUpStream)
		return differs(len(blocks) > 1, true)
	})
	f.node.Kill()
	return f
}

func (f *follower) retry(request func(context.Context) error) {
	eventually(f.t, func() error {
		ctx, cancel := context.WithTimeout(f.t.Context(), 2*time.Second)
		defer cancel()
		return request(ctx)
	})
}

// publish stores a message once, however often it has to try.
func (f *follower) publish(size int) {
	f.published++
	data := make([]byte, size)
	rand.Read(data) // the Raft log compresses
	f.retry(func(ctx context.Context) error {
		_, err := f.js.Publish(ctx, catchUpStream, data, jetstream.WithMsgID(strconv.FormatUint(f.published, 10)))
		return err
	})
}

// catchUp returns how many messages the follower lacks once it has caught up.
func (f *follower) catchUp() (lacks uint64) {
	f.publish(1)
	require.NoError(f.t, rig.AwaitReplicas(f.t.Context(), f.js, catchUpStream, 3, f.published))
	eventually(f.t, func() error {
		readers, err := rig.ReplicaReaders(f.t.Context(), f.js, catchUpStream, 3, 1)
		if err == nil {
			lacks = f.published - readers[f.node.Name].CachedInfo().NumPending
		}
		return err
	})
	return lacks
}

func (f *follower) startAndCatchUp() (lacks uint64) {
	require.NoError(f.t, f.node.Start(f.t.Context()))
	return f.catchUp()
}

func (f *follower) delayLinks(delay time.Duration) {
	for _, link := range f.node.Links {
		link.Set(rig.Condition{Delay: delay})
	}
}

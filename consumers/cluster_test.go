package consumers_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

// node is a server of a cluster.
type node struct {
	*server.Server
	options *server.Options
}

func (n *node) start(t *testing.T) {
	var err error
	n.Server, err = server.NewServer(n.options.Clone())
	require.NoError(t, err)
	n.Start()
	require.True(t, n.ReadyForConnections(patience))
}

func (n *node) stop() {
	n.Shutdown()
	n.WaitForShutdown()
}

// newClusterRig has a store on three servers, and is connected to the first.
func newClusterRig(t *testing.T) (r *rig, nodes []*node) {
	t.Parallel()
	var ports []int
	var routes []string
	for range 3 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		ports, routes = append(ports, listener.Addr().(*net.TCPAddr).Port), append(routes, "nats://"+listener.Addr().String())
		require.NoError(t, listener.Close())
	}
	for i, port := range ports {
		n := &node{options: &server.Options{
			ServerName: fmt.Sprint("n", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, NoLog: true,
			Cluster: server.ClusterOpts{Name: fmt.Sprint("test", ports[0]), Host: "127.0.0.1", Port: port}, Routes: server.RoutesFromStr(strings.Join(routes, ",")),
		}}
		n.start(t)
		t.Cleanup(n.stop)
		nodes = append(nodes, n)
	}
	js, err := stream.Server{URL: nodes[0].ClientURL()}.Connect()
	require.NoError(t, err)
	t.Cleanup(js.Conn().Close)
	r = &rig{Server: new(streamtest.Server), t: t}
	r.eventually(func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		r.Store, err = stream.Provision(ctx, js, stream.Settings{Replicas: 3})
		return err == nil
	})
	return r, nodes
}

func TestDurableKeepsDeliveringThroughAChangeOfItsLeader(t *testing.T) {
	r, _ := newClusterRig(t)
	r.run(config(consumers.Every), nil)
	var want []string
	for round := range int64(3) {
		if round > 0 {
			r.eventually(func() bool {
				reply, err := r.JetStream().Conn().Request("$JS.API.CONSUMER.LEADER.STEPDOWN."+stream.Name+".orders", nil, time.Second)
				return err == nil && strings.Contains(string(reply.Data), `"success":true`)
			})
		}
		// An event that the durable's filter leaves out makes the gate look at its leader.
		other := change("other", round)
		other.Source = "other"
		want = append(want, r.add(other, change("a", round))[1].ID)
		r.eventually(func() bool { return len(r.ids()) >= len(want) })
	}
	require.Equal(t, want, r.ids())
}

func TestShortReplicaOfAJournalIsNotBelieved(t *testing.T) {
	r, nodes := newClusterRig(t)
	r.leaveMixed(consumers.Every)
	whole, short := r.export(), nodes[2]
	lead := func() {
		r.eventually(func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			state, err := r.JetStream().Stream(ctx, ordersState)
			if err == nil && state.CachedInfo().Cluster.Leader == short.Name() {
				return true
			}
			_ = stream.StepDown(ctx, r.JetStream(), ordersState, short.Name())
			return false
		})
	}
	lead() // so it has every message
	short.stop()
	block := filepath.Join(short.options.StoreDir, "jetstream", "$G", "streams", ordersState, "msgs", "1.blk")
	data, err := os.ReadFile(block)
	require.NoError(t, err)
	data[bytes.Index(data, whole[1].Data)] ^= 1
	require.NoError(t, os.WriteFile(block, data, 0o600))
	short.start(t)
	lead()
	held, err := stream.Holdings(t.Context(), r.JetStream(), stream.Range{Stream: ordersState, Replica: short.Name()})
	require.NoError(t, err)
	require.False(t, held.Has(whole[1].Sequence))

	require.Len(t, r.export(), len(whole))
	lead()
	log, _ := r.start(config(consumers.Every))
	r.settle()
	require.Equal(t, []string{"stuck1", "stuck2"}, r.ids())
	require.NotContains(t, log.String(), "damaged")
}

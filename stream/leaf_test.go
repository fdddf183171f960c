package stream_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

func TestReplicasFollowTheDomainThroughALeafNode(t *testing.T) {
	t.Parallel()
	const account = "accounts {SHOP {jetstream {max_file: 3GB, max_bytes_required: true}, users: [{user: shop, password: shop}]}}\nno_auth_user: shop\n"
	routes, leafPort := []string{rig.FreeAddress(), rig.FreeAddress(), rig.FreeAddress()}, rig.FreeAddress()
	var hub []*streamtest.External
	for i, route := range routes {
		config := fmt.Sprintf("server_name: n%d\njetstream {store_dir: $DIR, domain: hub}\ncluster {name: hub, listen: %q, routes: [nats://%s]}\n",
			i, route, strings.Join(routes, ", nats://"))
		if i == 0 {
			config += fmt.Sprintf("leafnodes {listen: %q}\n", leafPort)
		}
		hub = append(hub, streamtest.NewExternal(t, config+account))
	}
	leaf := streamtest.NewExternal(t, fmt.Sprintf(`server_name: edge
jetstream {store_dir: $DIR, domain: edge}
leafnodes {remotes: [{url: "nats://shop:shop@%s"}]}`, leafPort))
	require.Eventually(t, func() bool {
		return leaf.NumLeafNodes() == 1 && slices.ContainsFunc(hub, func(e *streamtest.External) bool { return len(e.JetStreamClusterPeers()) == 3 })
	}, time.Minute, 10*time.Millisecond)

	for namespace, c := range map[string]struct {
		through  *streamtest.External
		domain   string
		replicas int
	}{"up": {leaf, "hub", 3}, "local": {leaf, "edge", 1}, "down": {hub[0], "edge", 1}} {
		address := c.through.Address()
		address.Domain, address.Namespace = c.domain, namespace
		js := streamtest.Connect(t, address)
		var store *stream.Store
		require.NoError(t, rig.Until(t.Context(), func() (err error) { // a new cluster takes a moment to place streams
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			store, err = stream.Provision(ctx, js, stream.Settings{})
			return err
		}))
		appendSamples(t, store, 1)
		require.Equal(t, c.replicas, store.Replicas(), namespace)
		require.Equal(t, c.replicas, infoOf(t, js, namespace+"_"+stream.LedgerName).Config.Replicas, namespace)
		require.Empty(t, inspect(t, address, stream.Settings{}), namespace)
	}
	// The account counts each of the three replicas.
	js := streamtest.Connect(t, hub[1].Address())
	require.EqualValues(t, 512<<20, infoOf(t, js, "up_WEBHOOKS").Config.MaxBytes)

	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: stream.Name, MaxBytes: 1 << 20})
	require.NoError(t, err)
	requireFinding(t, inspect(t, hub[1].Address(), stream.Settings{}), stream.Warning, "one replica")
}

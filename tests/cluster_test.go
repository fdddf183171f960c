package tests

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

func TestClusterActsAsOneAndOutlivesAMachine(t *testing.T) {
	t.Parallel()
	var payers sync.Map // the bridge that handed each event to the consumer "payments"
	app := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if consumer, bridge := path.Split(r.URL.Path); consumer == "/payments/" {
			payers.Store(r.Header.Get("Bridge-Resource-Id"), bridge)
		}
	}))
	defer app.Close()
	payerOf := func(order string) string {
		eventually(t, func() error {
			_, paid := payers.Load(order)
			return differs(paid, true)
		})
		bridge, _ := payers.Load(order)
		return bridge.(string)
	}
	natsServer, err := natsProgram()
	require.NoError(t, err)
	cluster, err := rig.StartCluster(t.Context(), program(t), natsServer, t.TempDir(), app.URL)
	require.NoError(t, err)
	defer cluster.Kill()
	store, err := stream.Dial(t.Context(), stream.Server{URL: cluster.NATS.URL()})
	require.NoError(t, err)
	defer store.Close()

	// send retries as a sender does, and returns the first verdict.
	send := func(bridge int, body []byte) string {
		var answer standin.Answer
		_ = rig.Until(t.Context(), func() error {
			answer, _ = standin.Send(t.Context(), "http://"+cluster.Bridges[bridge].Listen+"/webhooks/funds", standin.SixMM{Secret: rig.ClusterSecret}, body)
			return differs(answer.Status > 0 && answer.Status < 500, true)
		})
		return answer.String()
	}

	// Each order reaches all three bridges at once, and is stored once.
	const orders = 20
	answers := make([]string, 3*orders)
	var sending sync.WaitGroup
	for i := range answers {
		sending.Go(func() { answers[i] = send(i%3, order(uint64(1+i/3))) })
	}
	sending.Wait()
	require.Subset(t, []string{"200 RECEIVED", "200 DUPLICATE"}, answers)
	info, err := store.Info(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, orders, info.State.Msgs)
	require.Equal(t, 3, info.Config.Replicas)
	conflicting := standin.FundsEvent{OrderID: 1, Amount: "99.00"}.Body()
	for bridge := range cluster.Bridges {
		require.Equal(t, "409 CONFLICT", send(bridge, conflicting))
	}
	eventually(t, func() error {
		all, _ := consumers.List(t.Context(), store)
		return differs(len(slices.DeleteFunc(all, func(s consumers.Status) bool { return !s.Running || len(s.Standbys) != 1 })), 3)
	})

	// The stream's leader and the bridge that runs the consumer both die.
	first := payerOf("1")
	for _, node := range cluster.NATS.Nodes {
		if node.Name == info.Cluster.Leader {
			node.Kill()
		}
	}
	for i, bridge := range cluster.Bridges {
		if fmt.Sprint("bridge", i+1) == first {
			bridge.Kill()
		}
	}
	const survivor = 2 // it does not run "payments"
	require.Equal(t, "200 DUPLICATE", send(survivor, order(1)))
	require.Equal(t, "409 CONFLICT", send(survivor, conflicting))
	require.Contains(t, send(survivor, order(100)), "200 ")
	require.NotEqual(t, first, payerOf("100"))
	for i := range orders {
		payerOf(fmt.Sprint(i + 1))
	}
}

func TestDocumentedNATSConfigIsValid(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/cluster.md")
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)```conf\n(.*?)```").FindSubmatch(page)
	require.NotNil(t, block)
	file := filepath.Join(t.TempDir(), "nats.conf")
	require.NoError(t, os.WriteFile(file, block[1], 0o600))
	natsServer, err := natsProgram()
	require.NoError(t, err)
	check := exec.Command(natsServer, "-t", "-c", file)
	check.Env = []string{"NODE_NAME=nats1", "NATS_PASSWORD=secret", "ROUTE_PASSWORD=secret"}
	for i := 1; i <= 3; i++ {
		check.Env = append(check.Env, fmt.Sprintf("ROUTE_%d=nats://route:secret@127.0.0.1:622%[1]d", i))
	}
	output, err := check.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

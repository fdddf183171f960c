// Command cluster runs three NATS servers and three bridges on loopback, with
// three consumers that each have a standby, until it is interrupted. It prints
// what the consumers deliver. docs/cluster.md says how to deploy the like.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"syscall"

	"github.com/bridge/bridge/tests/rig"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "bridge-cluster")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	bridge, err := rig.Build(dir, rig.BridgePackage)
	if err != nil {
		return err
	}
	natsServer, err := rig.Build(dir, rig.NATSPackage)
	if err != nil {
		return err
	}
	app := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Printf("%-20s %s\n", r.URL.EscapedPath()[1:], r.Header.Get("Bridge-Id"))
	}))
	defer app.Close()
	cluster, err := rig.StartCluster(ctx, bridge, natsServer, dir, app.URL)
	if err != nil {
		return err
	}
	defer cluster.Kill()

	for _, node := range cluster.NATS.Nodes {
		fmt.Printf("%-8s pid %-8d nats://%s\n", node.Name, node.ID(), node.Address)
	}
	for i, b := range cluster.Bridges {
		fmt.Printf("bridge%d  pid %-8d http://%s/webhooks/funds, admin http://%s\n", i+1, b.ID(), b.Listen, b.Admin)
	}
	fmt.Printf(`
In another terminal, send events, kill a server or a bridge, and send more:

  %[1]s send funds --config %[2]s
  %[1]s consumers list --config %[3]s

Ctrl-C ends the cluster and deletes its data.

`, bridge, cluster.Configs[0], cluster.Configs[2])
	<-ctx.Done()
	return nil
}

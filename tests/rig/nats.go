package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATSOptions describe the servers that StartNATS runs.
type NATSOptions struct {
	// Nodes is the size of the cluster; 0 or 1 is a single server.
	Nodes int
	// NoSync leaves NATS on its default of acknowledging before it syncs.
	NoSync bool
	// Config is added to each server's config file.
	Config string
}

// NATS is a real nats-server, or a cluster of them.
type NATS struct{ Nodes []*Node }

// Node is one server. Its Process changes with each Start.
type Node struct {
	*Process
	// Address is the host and port for clients.
	Address string
	// Dir holds its config and store.
	Dir string

	program string
}

// StartNATS runs the nats-server program with JetStream, in folders below dir.
// For a cluster it waits until JetStream has a leader.
func StartNATS(ctx context.Context, program, dir string, opts NATSOptions) (*NATS, error) {
	routes := make([]string, max(opts.Nodes, 1))
	for i := range routes {
		routes[i] = FreeAddress()
	}
	sync := "always"
	if opts.NoSync {
		sync = "2m"
	}
	n := &NATS{}
	for i, route := range routes {
		node := &Node{Address: FreeAddress(), Dir: filepath.Join(dir, fmt.Sprint("n", i+1)), program: program}
		config := fmt.Sprintf("server_name: n%d\nlisten: %q\njetstream {store_dir: %q, sync_interval: %q}\n%s\n", i+1, node.Address, node.Dir, sync, opts.Config)
		if len(routes) > 1 {
			config += fmt.Sprintf("cluster {name: rig, listen: %q, routes: [nats://%s]}\n", route, strings.Join(routes, ", nats://"))
		}
		err := os.MkdirAll(node.Dir, 0o700)
		if err == nil {
			err = os.WriteFile(filepath.Join(node.Dir, "nats.conf"), []byte(config), 0o600)
		}
		if err == nil {
			err = node.Start(ctx)
		}
		if err != nil {
			n.Kill()
			return nil, err
		}
		n.Nodes = append(n.Nodes, node)
	}
	if len(routes) > 1 {
		if err := Until(ctx, func() error { return n.placeReplicas(ctx) }); err != nil {
			n.Kill()
			return nil, err
		}
	}
	return n, nil
}

// placeReplicas succeeds once the cluster can put a stream on every node.
func (n *NATS) placeReplicas(ctx context.Context) error {
	conn, err := nats.Connect(n.URL())
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "RIG", Replicas: len(n.Nodes), Storage: jetstream.MemoryStorage}); err != nil {
		return err
	}
	return js.DeleteStream(ctx, "RIG")
}

// Start runs the node, for the first time or after it has ended.
func (n *Node) Start(ctx context.Context) (err error) {
	if n.Process, err = Start(exec.Command(n.program, "-c", filepath.Join(n.Dir, "nats.conf"))); err != nil {
		return err
	}
	if _, err = n.WaitLine(ctx, "Server is ready"); err != nil {
		n.Kill()
	}
	return err
}

// URL returns the value for nats.url.
func (n *NATS) URL() string {
	urls := make([]string, len(n.Nodes))
	for i, node := range n.Nodes {
		urls[i] = "nats://" + node.Address
	}
	return strings.Join(urls, ",")
}

// Kill ends every node.
func (n *NATS) Kill() {
	for _, node := range n.Nodes {
		node.Kill()
	}
}

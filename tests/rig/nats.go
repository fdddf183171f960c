package rig

import (
	"context"
	"errors"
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
	// Links sends all traffic between the nodes through [Node.Links], and has
	// clients reconnect only to the addresses that they were given.
	Links bool
	// Config is added to each server's config file.
	Config string
}

// NATS is a real nats-server, or a cluster of them.
type NATS struct {
	Nodes []*Node
	links []*Link
}

// Node is one server. Its Process changes with each Start.
type Node struct {
	*Process
	// Name is its server_name.
	Name string
	// Address is the host and port for clients.
	Address string
	// Dir holds its config, and its store in the folder "jetstream".
	Dir string
	// Links carry its traffic to and from the other nodes, with [NATSOptions.Links].
	Links []*Link

	program, route string
}

// StartNATS runs the nats-server program with JetStream, in folders below dir.
// For a cluster it waits until JetStream has a leader.
func StartNATS(ctx context.Context, program, dir string, opts NATSOptions) (*NATS, error) {
	n, err := NewNATS(program, dir, opts)
	if err != nil {
		return nil, err
	}
	for _, node := range n.Nodes {
		if err == nil {
			err = node.Start(ctx)
		}
	}
	if err == nil && len(n.Nodes) > 1 {
		err = n.AwaitCluster(ctx)
	}
	if err != nil {
		n.Kill()
		return nil, err
	}
	return n, nil
}

// NewNATS writes the nodes' configs in folders below dir, and starts none of them.
func NewNATS(program, dir string, opts NATSOptions) (*NATS, error) {
	n := &NATS{}
	for i := range max(opts.Nodes, 1) {
		name := fmt.Sprint("n", i+1)
		n.Nodes = append(n.Nodes, &Node{Name: name, Address: FreeAddress(), Dir: filepath.Join(dir, name), program: program, route: FreeAddress()})
	}
	for _, node := range n.Nodes {
		if err := n.configure(node, opts); err != nil {
			n.Kill()
			return nil, err
		}
	}
	return n, nil
}

func (n *NATS) configure(node *Node, opts NATSOptions) error {
	sync := "always"
	if opts.NoSync {
		sync = "2m"
	}
	config := fmt.Sprintf("server_name: %s\nlisten: %q\njetstream {store_dir: %q, sync_interval: %q}\n%s\n", node.Name, node.Address, node.Dir, sync, opts.Config)
	if len(n.Nodes) > 1 {
		routing, err := n.routing(node, opts.Links)
		if err != nil {
			return err
		}
		config += fmt.Sprintf("cluster {name: rig, listen: %q, %s}\n", node.route, routing)
	}
	return errors.Join(os.MkdirAll(node.Dir, 0o700), os.WriteFile(node.configFile(), []byte(config), 0o600))
}

// routing returns the settings by which a node finds the others.
func (n *NATS) routing(node *Node, linked bool) (string, error) {
	var routes []string
	for _, peer := range n.Nodes {
		if linked && peer == node {
			continue
		}
		if !linked {
			routes = append(routes, "nats://"+peer.route)
			continue
		}
		link, err := NewLink(peer.route)
		if err != nil {
			return "", err
		}
		n.links = append(n.links, link)
		routes = append(routes, "nats://"+link.Address())
		node.Links, peer.Links = append(node.Links, link), append(peer.Links, link)
	}
	settings := "routes: [" + strings.Join(routes, ", ") + "]"
	if linked {
		// Nodes pass on each other's address, so it must be no way around the links.
		settings += fmt.Sprintf(", advertise: %q, no_advertise: true", strings.Replace(node.route, "127.0.0.1", "127.0.0.2", 1))
	}
	return settings, nil
}

// AwaitCluster returns once the cluster can put a stream on every node.
func (n *NATS) AwaitCluster(ctx context.Context) error {
	return Until(ctx, func() error { return n.placeReplicas(ctx) })
}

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

func (n *Node) configFile() string { return filepath.Join(n.Dir, "nats.conf") }

// Command returns the command that runs the node.
func (n *Node) Command() *exec.Cmd { return exec.Command(n.program, "-c", n.configFile()) }

// Start runs the node, for the first time or after it has ended.
func (n *Node) Start(ctx context.Context) (err error) {
	if n.Process, err = Start(n.Command()); err != nil {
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

// Kill ends every node that was started, and the links.
func (n *NATS) Kill() {
	for _, node := range n.Nodes {
		if node.Process != nil {
			node.Kill()
		}
	}
	for _, link := range n.links {
		link.Close()
	}
}

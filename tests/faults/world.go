//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/bridge/bridge"
	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/faults/history"
	"github.com/bridge/bridge/tests/rig"
)

// topology is a way to deploy the bridge.
type topology string

const (
	// embedded is one bridge with its own NATS server.
	embedded topology = "embedded"
	// single is two bridges in front of one NATS server.
	single topology = "single"
	// cluster is three bridges in front of three NATS servers.
	cluster topology = "cluster"
)

var allTopologies = []topology{embedded, single, cluster}

// world is one deployment, with all that surrounds it.
type world struct {
	*lab
	topology topology
	dir      string

	bridges, ledgers, nodes []*service
	// doors carry the senders' traffic to each bridge, and admins are their admin listeners.
	doors  []*rig.Link
	admins []string
	nats   *rig.NATS

	confirmo *standin.Confirmo
	senders  *senders
	sink     *sink
	database *database
	// store is the suite's own connection, which no link fault touches.
	store *stream.Store
	// leader is the node that led the stream, and holders the copies that ran
	// each consumer, when the last round ended.
	leader  *service
	holders map[string]string

	observed observations
	// damages and audits are for the history.
	damages []history.Damage
	audits  []history.Audit
	// extras counts the events that faults send of their own.
	extras atomic.Uint64

	closers []func()
}

func (w *world) onClose(closer func()) { w.closers = append(w.closers, closer) }

func (w *world) close() {
	end(w.services())
	for _, closer := range slices.Backward(w.closers) {
		closer()
	}
}

func (w *world) services() []*service { return slices.Concat(w.nodes, w.bridges, w.ledgers) }

// stores returns the services that keep events on a disk.
func (w *world) stores() []*service {
	if w.topology == embedded {
		return w.bridges
	}
	return w.nodes
}

// build starts everything. Close the world whether or not it succeeds.
func (w *world) build(ctx context.Context) error {
	for _, step := range []func(context.Context) error{w.startSurroundings, w.startNodes, w.startBridges, w.startLedgers, w.connect} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) startSurroundings(ctx context.Context) (err error) {
	if err := os.Mkdir(w.dir, 0o700); err != nil {
		return err
	}
	if w.confirmo, err = standin.NewConfirmo(); err != nil {
		return err
	}
	w.onClose(w.confirmo.Close)
	if w.sink, err = startSink(); err != nil {
		return err
	}
	w.onClose(w.sink.close)
	if w.database, err = startDatabase(ctx); err != nil {
		return err
	}
	w.onClose(w.database.close)
	return nil
}

func (w *world) startNodes(ctx context.Context) (err error) {
	if w.topology == embedded {
		return nil
	}
	options := rig.NATSOptions{NoSync: w.sabotage.noSync}
	if w.topology == cluster {
		options.Nodes, options.Links = 3, true
	}
	if w.nats, err = rig.NewNATS(w.natsServer, w.dir, options); err != nil {
		return err
	}
	w.onClose(w.nats.Kill)
	for _, node := range w.nats.Nodes {
		s := &service{name: node.Name, logDir: w.dir, command: node.Command, links: node.Links, store: filepath.Join(node.Dir, "jetstream")}
		w.nodes = append(w.nodes, s)
		if err := w.mount(s, s.store); err != nil {
			return err
		}
		if s.disk != nil && !w.sabotage.noUnit {
			s.prepare = func() error { return rig.BeforeNATSStart(s.disk.Dir()) }
		}
		s.start()
	}
	return w.nats.AwaitCluster(ctx)
}

func (w *world) startBridges(context.Context) error {
	for i, names := range placements[w.topology] {
		s := &service{name: fmt.Sprint("bridge", i+1), logDir: w.dir}
		s.command = func() *exec.Cmd { return exec.Command(w.bridge, "serve", "--config", w.configFile(s.name)) }
		listen, admin := rig.FreeAddress(), rig.FreeAddress()
		door, err := w.link(listen)
		if err != nil {
			return err
		}
		w.bridges, w.doors, w.admins = append(w.bridges, s), append(w.doors, door), append(w.admins, admin)
		if w.topology == embedded {
			s.store = filepath.Join(w.dir, "disk", "data", "jetstream")
			if err := w.mount(s, filepath.Join(w.dir, "disk")); err != nil {
				return err
			}
		}
		if err := w.launch(s, w.bridgeConfig(listen, admin, names)); err != nil {
			return err
		}
	}
	w.senders = newSenders(w.confirmo, w.doors)
	return nil
}

func (w *world) startLedgers(context.Context) error {
	for i := range 2 {
		s := &service{name: fmt.Sprint("ledger", i+1), logDir: w.dir}
		s.command = func() *exec.Cmd {
			return exec.Command(w.ledger, w.configFile(s.name), w.database.URL()+"&pool_max_conns=18")
		}
		w.ledgers = append(w.ledgers, s)
		if err := w.launch(s, ""); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) connect(ctx context.Context) error {
	return rig.Until(ctx, func() (err error) {
		if w.topology == embedded {
			w.store, err = bridge.Connect(ctx, w.configFile("bridge1"))
		} else {
			w.store, err = stream.Dial(ctx, stream.Server{URL: w.nats.URL()})
		}
		if err == nil {
			w.onClose(w.store.Close)
		}
		return err
	})
}

func (w *world) configFile(name string) string { return filepath.Join(w.dir, name+".yaml") }

// launch starts a client of NATS, with its way there added to its config.
func (w *world) launch(s *service, config string) error {
	if w.topology == embedded {
		config += "data_dir: disk/data\nnats: {listen: '127.0.0.1:0'}\n"
	} else {
		var urls []string
		for _, node := range w.nats.Nodes {
			link, err := w.link(node.Address)
			if err != nil {
				return err
			}
			s.links, urls = append(s.links, link), append(urls, "nats://"+link.Address())
		}
		config += fmt.Sprintf("data_dir: %s\nnats: {url: %q, server_syncs: true}\n", s.name, strings.Join(urls, ","))
	}
	s.config = config
	if err := w.configure(s, ""); err != nil {
		return err
	}
	s.start()
	return nil
}

// configure replaces a client's config file with its usual text and an addition.
func (w *world) configure(s *service, addition string) error {
	file := w.configFile(s.name)
	return errors.Join(os.WriteFile(file+".new", []byte(s.config+addition), 0o600), os.Rename(file+".new", file))
}

func (w *world) link(target string) (*rig.Link, error) {
	link, err := rig.NewLink(target)
	if err == nil {
		w.onClose(link.Close)
	}
	return link, err
}

// mount gives a service a disk of its own, if this machine can.
func (w *world) mount(s *service, dir string) (err error) {
	if w.noDisks != nil {
		return nil
	}
	if s.disk, err = rig.NewDisk(dir, 4<<30+int64(w.deliveries)<<12); err == nil {
		w.onClose(func() { _ = s.disk.Close() })
	}
	return err
}

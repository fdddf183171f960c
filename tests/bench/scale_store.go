package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/tests/rig"
)

// filledStore is a folder with a config and a store that was filled over HTTP.
type filledStore struct {
	program, dir string
	sender       sender
	events       int
	disk, memory int64
}

func fillStore(ctx context.Context, l *lab, events int) (_ *filledStore, err error) {
	s := &filledStore{dir: filepath.Join(l.dir, fmt.Sprint("scale-", events)), sender: sixMM(l)}
	if s.program, err = l.program(rig.BridgePackage); err != nil {
		return nil, err
	}
	bridge, err := s.serve(ctx, "")
	if err != nil {
		return nil, err
	}
	defer bridge.Kill()
	for s.events < events {
		if _, err := s.nextLoad(smallStore, time.Hour).run(ctx, bridge.Listen); err != nil {
			return nil, fmt.Errorf("%w\n%s", err, bridge.Output())
		}
	}
	s.memory = bridge.PeakMemory()
	return s, filepath.Walk(s.dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			s.disk += info.Size()
		}
		return nil // the bridge may have removed it
	})
}

// nextLoad signs events that the store does not have yet.
func (s *filledStore) nextLoad(count int, limit time.Duration) load {
	work := load{requests: make([][]byte, count), connections: scaleConnections, limit: limit}
	for i := range work.requests {
		work.requests[i] = s.sender.request(s.events+i, scaleBody)
	}
	s.events += count
	return work
}

func (s *filledStore) configure(more string) (file string, err error) {
	config := fmt.Sprintf("listen: 127.0.0.1:0\nadmin: {listen: '127.0.0.1:0', token: "+consoleToken+"}\nnats: {listen: '127.0.0.1:0'}\n"+
		"sources:\n  %[1]s: {sender: %[1]s, %s}\n%s", s.sender.name, s.sender.settings, more)
	file = filepath.Join(s.dir, "bridge.yaml")
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return "", err
	}
	return file, os.WriteFile(file, []byte(config), 0o600)
}

func (s *filledStore) serve(ctx context.Context, moreConfig string) (*rig.Receiver, error) {
	file, err := s.configure(moreConfig)
	if err != nil {
		return nil, err
	}
	return rig.Serve(ctx, s.program, file)
}

// command runs a command to its end, and discards its standard output.
func (s *filledStore) command(ctx context.Context, args ...string) (c cost, err error) {
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", `exec "$@" >/dev/null`, "sh", s.program}, args...)...)
	cmd.Dir = s.dir
	start := time.Now()
	process, err := rig.Start(cmd)
	if err != nil {
		return c, err
	}
	for ; !process.Exited(); time.Sleep(10 * time.Millisecond) {
		c.memory = max(c.memory, process.PeakMemory())
	}
	if c.time = time.Since(start); process.Wait() != nil {
		return c, fmt.Errorf("bridge %s: %s", strings.Join(args, " "), process.Output())
	}
	return c, nil
}

// whileServing is command beside a running bridge.
func (s *filledStore) whileServing(ctx context.Context, args ...string) (cost, error) {
	bridge, err := s.serve(ctx, "")
	if err != nil {
		return cost{}, err
	}
	c, err := s.command(ctx, args...)
	c.served = bridge.PeakMemory()
	return c, cmp.Or(err, bridge.Stop())
}

func (s *filledStore) listEvents(ctx context.Context) (cost, error) {
	return s.whileServing(ctx, "events", "--json")
}

func (s *filledStore) backup(ctx context.Context) (cost, error) {
	return s.whileServing(ctx, "backup", "--force", "all.backup")
}

func (s *filledStore) check(ctx context.Context) (cost, error) {
	return s.whileServing(ctx, "store", "check")
}

// restore has no bridge beside it, so its memory includes that of NATS.
func (s *filledStore) restore(ctx context.Context) (cost, error) {
	file := filepath.Join(s.dir, "all.backup")
	if _, err := os.Stat(file); err != nil {
		if _, err := s.backup(ctx); err != nil {
			return cost{}, err
		}
	}
	target := *s
	target.dir += "-restored"
	defer os.RemoveAll(target.dir)
	if _, err := target.configure(""); err != nil {
		return cost{}, err
	}
	return target.command(ctx, "restore", file)
}

// replay lets a new consumer catch up, and then times a replay of everything
// until the last event has reached an HTTP sink again.
func (s *filledStore) replay(ctx context.Context) (cost, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return cost{}, err
	}
	defer listener.Close()
	var received atomic.Int64
	go func() { _ = fasthttp.Serve(listener, func(*fasthttp.RequestCtx) { received.Add(1) }) }()
	bridge, err := s.serve(ctx, fmt.Sprintf("consumers: {all: {sources: [%s], concurrency: 128, http: {url: 'http://%s'}}}", s.sender.name, listener.Addr()))
	if err != nil {
		return cost{}, err
	}
	defer bridge.Kill()
	await := func(count int) error {
		for seen, at := received.Load(), time.Now(); seen < int64(count); time.Sleep(10 * time.Millisecond) {
			if now := received.Load(); now > seen {
				seen, at = now, time.Now()
			} else if ctx.Err() != nil || time.Since(at) > rig.Patience {
				return fmt.Errorf("the sink got %d of %d events\n%s", seen, count, bridge.Output())
			}
		}
		return nil
	}
	if err := cmp.Or(await(s.events), rig.Until(ctx, func() error { return s.checkNoLag(ctx) })); err != nil {
		return cost{}, err
	}

	start := time.Now()
	c, err := s.command(ctx, "replay", "all", "--from", "1", "--yes")
	if err == nil {
		err = await(2 * s.events)
	}
	c.time, c.served = time.Since(start), bridge.PeakMemory()
	return c, cmp.Or(err, bridge.Stop())
}

func (s *filledStore) checkNoLag(ctx context.Context) error {
	output, err := exec.CommandContext(ctx, s.program, "consumers", "list", "--json", "--config", filepath.Join(s.dir, "bridge.yaml")).Output()
	var status ops.ConsumerRecord
	if err = cmp.Or(err, json.Unmarshal(output, &status)); err == nil && status.Lag > 0 {
		err = fmt.Errorf("%d events are unfinished", status.Lag)
	}
	return err
}

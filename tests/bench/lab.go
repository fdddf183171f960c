package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/tests/rig"
)

const (
	plainPackage = "github.com/bridge/bridge/tests/bench/plain"
	secret       = "the-secret-of-the-benchmarks"
)

// lab is what all benchmarks share.
type lab struct {
	dir      string
	rounds   int
	confirmo *standin.Confirmo
	programs map[string]string // by package
}

func newLab(parent string, rounds int) (*lab, error) {
	confirmo, err := standin.NewConfirmo()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "bridge-bench")
	if err != nil {
		confirmo.Close()
		return nil, err
	}
	return &lab{dir: dir, rounds: rounds, confirmo: confirmo, programs: map[string]string{}}, nil
}

func (l *lab) close() {
	l.confirmo.Close()
	_ = os.RemoveAll(l.dir)
}

// program builds a package the first time that it is needed.
func (l *lab) program(pkg string) (path string, err error) {
	if l.programs[pkg] == "" {
		l.programs[pkg], err = rig.Build(l.dir, pkg)
	}
	return l.programs[pkg], err
}

// contender starts a receiver that keeps its files in dir.
type contender struct {
	name  string
	start func(ctx context.Context, dir string) (*rig.Receiver, error)
	stop  func() // if set, ends what start began beside the receiver
}

func (l *lab) bridge(sender sender) contender { return l.bridgeOn("", sender, "") }

// bridgeOn is the bridge on an external NATS, unless url is empty, with more config.
func (l *lab) bridgeOn(url string, sender sender, more string) contender {
	nats := "listen: '127.0.0.1:0'"
	if url != "" {
		nats = fmt.Sprintf("url: %q, server_syncs: true", url)
	}
	return contender{name: "bridge", start: func(ctx context.Context, dir string) (*rig.Receiver, error) {
		program, err := l.program(rig.BridgePackage)
		if err != nil {
			return nil, err
		}
		config := fmt.Sprintf("listen: 127.0.0.1:0\nadmin: {listen: '127.0.0.1:0'}\nnats: {%s}\n"+
			"sources:\n  %[2]s: {sender: %[2]s, path: /webhooks/%[2]s, %s}\n%s", nats, sender.name, sender.settings, more)
		file := filepath.Join(dir, "bridge.yaml")
		if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
			return nil, err
		}
		return rig.Serve(ctx, program, file)
	}}
}

func (l *lab) plain() contender { return l.plainOn("") }

func (l *lab) plainOn(url string) contender {
	return contender{name: "plain", start: func(ctx context.Context, dir string) (*rig.Receiver, error) {
		program, err := l.program(plainPackage)
		if err != nil {
			return nil, err
		}
		key := base64.StdEncoding.EncodeToString(l.confirmo.PublicKey())
		return rig.StartReceiver(ctx, exec.Command(program, "-data", dir, "-nats", url, "-secret", secret, "-key", key))
	}}
}

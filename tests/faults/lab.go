//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/bridge/bridge/tests/faults/history"
	"github.com/bridge/bridge/tests/rig"
)

const ledgerPackage = "github.com/bridge/bridge/tests/faults/ledger"

// sabotage is a change to the product or its deployment that must break a promise.
// It is made at build time, so the product has no switch for it. The zero value is none.
type sabotage struct {
	breaks              history.Promise
	file, find, replace string
	// noSync also leaves external servers on NATS's default, and noUnit starts
	// them without what the unit file runs first.
	noSync, noUnit bool
}

var sabotages = map[string]sabotage{
	"fsync": {breaks: history.Durable, file: "stream/embedded/server.go", find: "SyncAlways:", replace: "SyncAlways: false &&", noSync: true},
	"unit":  {breaks: history.Durable, noUnit: true},
	"loss":  {breaks: history.Accounted, file: "internal/ledger/state.go", find: "a.Missing.Without(a.Recovered)", replace: "offsets.Set{}"},
	"order": {breaks: history.Ordered, file: "ordering/rule.go", find: "older := Below(", replace: "older := false && Below("},
	"inbox": {breaks: history.Delivered, file: "consumers/internal/inbox/inbox.go", find: "EventKey: d.Key(),", replace: "EventKey: time.Now().String() + d.Key(),"},
}

// overlay writes the changed file into dir, and returns the flag that builds with it.
func (s sabotage) overlay(dir string) (flag string, err error) {
	original, err := rig.SourceFile(s.file)
	if err != nil {
		return "", err
	}
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	if bytes.Count(source, []byte(s.find)) != 1 {
		return "", fmt.Errorf("%s must have %q once; bring the sabotage up to date", s.file, s.find)
	}
	changed, overlay := filepath.Join(dir, "sabotaged.go"), filepath.Join(dir, "overlay.json")
	replacements, _ := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: changed}}) // cannot fail
	return "-overlay=" + overlay, errors.Join(
		os.WriteFile(changed, bytes.Replace(source, []byte(s.find), []byte(s.replace), 1), 0o600),
		os.WriteFile(overlay, replacements, 0o600),
	)
}

// lab is what the topologies share: the built programs, and what this machine can do.
type lab struct {
	options
	root                       string
	bridge, ledger, natsServer string
	// noDisks is why this machine cannot mount a disk image, or nil.
	noDisks error
}

func newLab(dir string, o options) (l *lab, err error) {
	l = &lab{options: o, root: dir}
	var disk *rig.Disk
	if disk, l.noDisks = rig.NewDisk(filepath.Join(dir, "probe"), 16<<20); l.noDisks == nil {
		l.noDisks = errors.Join(disk.CutPower(), disk.Close())
	}
	if l.noDisks != nil && (os.Getenv("CI") == "true" || o.sabotage.noSync || o.sabotage.noUnit) {
		return nil, fmt.Errorf("power cuts need root and loop devices: %w", l.noDisks)
	}

	var flags []string
	if o.sabotage.file != "" {
		overlay, err := o.sabotage.overlay(dir)
		if err != nil {
			return nil, err
		}
		flags = append(flags, overlay)
	}
	for pkg, program := range map[string]*string{rig.BridgePackage: &l.bridge, ledgerPackage: &l.ledger, rig.NATSPackage: &l.natsServer} {
		if *program, err = rig.Build(dir, pkg, flags...); err != nil {
			return nil, err
		}
	}
	return l, nil
}

package rig

import (
	"errors"
	"os"
	"strings"
)

const natsUnit = "packaging/nats/nats-server.service"

// BeforeNATSStart runs what the unit file that we ship for nats-server runs
// before each start, with storeDir as the unit's state directory.
func BeforeNATSStart(storeDir string) error {
	file, err := SourceFile(natsUnit)
	if err != nil {
		return err
	}
	unit, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(unit)) {
		command, found := strings.CutPrefix(line, "ExecStartPre=")
		if !found {
			continue
		}
		words := strings.Fields(command)
		for i := range words {
			words[i] = strings.ReplaceAll(words[i], "${STATE_DIRECTORY}", storeDir)
		}
		err = errors.Join(err, run(words[0], words[1:]...))
	}
	return err
}

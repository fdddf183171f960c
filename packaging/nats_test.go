package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/tests/rig"
)

const natsUnit = "nats/nats-server.service"

func TestTheNATSUnitIsValidAndHardened(t *testing.T) {
	t.Parallel()
	run(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", natsUnit)

	// systemd-analyze wants each program to exist, and only warns of a key that it does not know.
	unit := filepath.Join(t.TempDir(), filepath.Base(natsUnit))
	require.NoError(t, os.WriteFile(unit, []byte(strings.Replace(read(t, natsUnit), "ExecStart=nats-server", "ExecStart=true", 1)), 0o600))
	rig.Need(t, "systemd-analyze")
	complaints, err := exec.Command("systemd-analyze", "verify", "--man=no", unit).CombinedOutput()
	require.NoError(t, err, string(complaints))
	require.NotContains(t, string(complaints), filepath.Base(natsUnit))
}

func TestTheManualAgreesWithTheNATSUnit(t *testing.T) {
	t.Parallel()
	unit, manual := read(t, natsUnit), read(t, "../docs/cluster.md")
	require.Contains(t, unit, "\nStateDirectory=nats\n")
	require.Contains(t, manual, "store_dir: /var/lib/nats\n")
	for _, path := range []string{"/etc/nats/nats.conf", "/etc/nats/env"} {
		require.Contains(t, unit, path)
		require.Contains(t, manual, path)
	}
	const installed = "/usr/share/bridge/nats-server.service"
	require.Contains(t, read(t, "../.goreleaser.yaml"), "{src: packaging/"+natsUnit+", dst: "+installed+"}")
	require.Contains(t, manual, installed)
}

package packaging

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/tests/rig"
)

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(text)
}

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	rig.Need(t, program)
	output, err := exec.Command(program, args...).CombinedOutput()
	require.NoError(t, err, string(output))
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	run(t, "promtool", "check", "rules", "prometheus/alerts.yml")
	run(t, "promtool", "test", "rules", "prometheus/alerts_test.yml")
}

func TestEachAlertIsTestedAndExplained(t *testing.T) {
	t.Parallel()
	tests, manual := read(t, "prometheus/alerts_test.yml"), read(t, "../docs/operations.md")
	alerts := regexp.MustCompile(`(?s)alert: (\w+).*?severity: (\w+)`).FindAllStringSubmatch(read(t, "prometheus/alerts.yml"), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		name, bold := alert[1], map[string]string{"critical": "**"}[alert[2]]
		require.Contains(t, tests, "- alertname: "+name+"\n")
		require.Contains(t, manual, "\n| "+bold+name+bold+" |")
	}
}

func TestTheUnitIsHardened(t *testing.T) {
	t.Parallel()
	// The threshold is the exposure, from 0 to 100, above which systemd-analyze fails.
	run(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", "deb/bridge.service")
}

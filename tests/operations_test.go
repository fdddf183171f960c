package tests

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/packaging"
	"github.com/bridge/bridge/tests/rig"
)

const operationsPage = "../docs/operations.md"

// matchesIn returns the first group of each match in a file, in order.
func matchesIn(t *testing.T, file, pattern string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	require.NotEmpty(t, found, "%s in %s", pattern, file)
	return found
}

// shell runs a script that must succeed, with the bridge first on its PATH.
func (s *site) shell(shell, script string) string {
	s.t.Helper()
	cmd := exec.Command(shell, "-c", script)
	cmd.Dir = s.dir
	cmd.Env = append(os.Environ(), "HOME="+s.dir, "PATH="+filepath.Dir(program(s.t))+":"+os.Getenv("PATH"))
	output, err := cmd.CombinedOutput()
	require.NoError(s.t, err, "%s\n%s", script, output)
	return string(output)
}

func TestTheOperationsPageRuns(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	s.serve()
	for _, block := range matchesIn(t, operationsPage, "(?s)```sh\n(.*?)```") {
		s.shell("sh", "set -e\n"+block)
	}
	require.Len(t, s.events(), 1)
	require.Equal(t, packaging.Schema, s.run("schema"))
}

func TestTheManualAndTheAlertsNameRealMetrics(t *testing.T) {
	t.Parallel()
	confirmo, err := standin.NewConfirmo()
	require.NoError(t, err)
	defer confirmo.Close()
	s := newSite(t, embeddedNATS+fmt.Sprintf(`sources: {plans: {sender: confirmo, path: /p, jwks_url: %q}}
consumers: {c: {sources: plans, mode: every, exec: ["true"]}}
stream: {max_bytes: 1MiB}
tls: {cert_file: pair.pem, key_file: pair.pem}`, confirmo.JWKSURL()))
	pair := rig.NewPair(t, time.Now().Add(time.Hour))
	s.write("pair.pem", pair.Cert+pair.Key)
	s.serve()

	served := map[string]bool{}
	for _, match := range regexp.MustCompile(`# TYPE (bridge_\w+)`).FindAllStringSubmatch(s.metricsPage(), -1) {
		served[match[1]] = true
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(served)), matchesIn(t, operationsPage, "`(bridge_\\w+)`"))
	for _, name := range matchesIn(t, "../packaging/prometheus/alerts.yml", `(bridge_\w+)`) {
		require.Contains(t, served, strings.TrimSuffix(name, "_bucket"))
	}
}

func TestTheManualsProxyPassesEventsAndAsksForRetries(t *testing.T) {
	t.Parallel()
	rig.Need(t, "nginx")
	s := newSite(t, embeddedNATS+fundsSource)
	server := s.serve()
	public := &site{t: t, listen: rig.FreeAddress()}
	pair := rig.NewPair(t, time.Now().Add(time.Hour))
	s.write("fullchain.pem", pair.Cert)
	s.write("privkey.pem", pair.Key)
	config := "daemon off; master_process off; pid nginx.pid; events {}\nhttp {\n"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path temp;\n"
	}
	config += strings.NewReplacer("127.0.0.1:8080", s.listen, "listen 443", "listen "+public.listen, "/etc/ssl/hooks", s.dir).
		Replace(matchesIn(t, operationsPage, "(?s)```nginx\n(.*?)```")[0])
	s.write("nginx.conf", config+"}")
	nginx, err := rig.Start(exec.Command("nginx", "-p", s.dir, "-c", "nginx.conf", "-e", "stderr"))
	require.NoError(t, err)
	defer nginx.Kill()

	client := rig.Client(pair.Cert, "")
	eventually(t, func() error {
		require.False(t, nginx.Exited(), nginx.Output())
		return public.postTLS(client, order(1), http.StatusOK)
	})
	require.NoError(t, public.postTLS(client, standin.FundsEvent{OrderID: 2, FailReason: strings.Repeat("x", 2<<20)}.Body(), http.StatusOK))
	require.NoError(t, server.Stop())
	require.NoError(t, public.postTLS(client, order(3), http.StatusBadGateway))
	require.NotContains(t, nginx.Output(), "/webhooks/funds")
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	s := newSite(t, fundsSource+"consumers: {ledger: {sources: funds, http: {url: '${NOT_SET_}'}}}")
	s.write("other one.yaml", "")
	s.write("second.yaml", "sources: {second: {sender: stripe}}")
	// Each asks its shell's script what to offer for a line.
	shells := map[string]string{
		"bash": `source <(bridge completion bash); COMP_LINE=%q; COMP_POINT=${#COMP_LINE}; _bridge_complete bridge; printf '%%s\n' "${COMPREPLY[@]}"`,
		"zsh": `autoload compinit; compinit -u -D; source <(bridge completion zsh); compadd() { print -l -- "${@:3}" }
			line=%q; words=("${(@s: :)line}"); CURRENT=$#words; $_comps[bridge]`,
		"fish": `bridge completion fish | source; complete -C %q`,
	}
	for shell, script := range shells {
		t.Run(shell, func(t *testing.T) {
			rig.Need(t, shell)
			for line, want := range map[string]string{
				"bridge quar":                    "quarantine",
				"bridge dead ret":                "retry",
				"bridge events --foll":           "--follow",
				"bridge init confi":              "confirmo",
				"bridge completion z":            "zsh",
				"bridge send ":                   "funds",
				"bridge -c second.yaml send ":    "second",
				"bridge send funds oth":          "other one.yaml",
				"bridge dead list --consumer le": "ledger",
			} {
				require.Equal(t, want+"\n", s.shell(shell, fmt.Sprintf(script, line)), line)
			}
		})
	}
}

// Package tests holds the black-box tests, which run the built binary.
package tests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/tests/rig"
)

var (
	programDir    string
	bridgeProgram = sync.OnceValues(func() (string, error) { return rig.Build(programDir, rig.BridgePackage) })
	natsProgram   = sync.OnceValues(func() (string, error) { return rig.Build(programDir, rig.NATSPackage) })
)

func TestMain(m *testing.M) {
	var err error
	if programDir, err = os.MkdirTemp("", "bridge-tests"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(programDir)
	m.Run()
}

func program(t *testing.T) string {
	t.Helper()
	path, err := bridgeProgram()
	require.NoError(t, err)
	return path
}

func startNATS(t *testing.T, opts rig.NATSOptions) *rig.NATS {
	t.Helper()
	path, err := natsProgram()
	require.NoError(t, err)
	server, err := rig.StartNATS(t.Context(), path, t.TempDir(), opts)
	require.NoError(t, err)
	t.Cleanup(server.Kill)
	return server
}

// eventually waits for a condition, and fails with its last error.
func eventually(t *testing.T, condition func() error) {
	t.Helper()
	require.NoError(t, rig.Until(t.Context(), condition))
}

var sixMM = standin.SixMM{Secret: "a secret of the merchant"}

// Parts of a config.
const (
	embeddedNATS = "nats: {listen: '127.0.0.1:0'}\n"
	fundsSource  = "sources:\n  funds: {sender: 6mm, secrets: [a secret of the merchant], merchant: 16}\n"
)

func externalNATS(url string) string {
	return fmt.Sprintf("nats: {url: %q, server_syncs: true}\n", url)
}

// site is a folder with a config, as a user has one.
type site struct {
	t             *testing.T
	dir           string
	listen, admin string
}

// newSite writes a config that has the given YAML after its listeners.
func newSite(t *testing.T, config string) *site {
	t.Helper()
	s := &site{t: t, dir: t.TempDir(), listen: rig.FreeAddress(), admin: rig.FreeAddress()}
	s.configure(config)
	return s
}

func (s *site) configure(config string) {
	s.t.Helper()
	s.write("bridge.yaml", fmt.Sprintf("listen: %s\nadmin: {listen: %q}\n%s", s.listen, s.admin, config))
}

func (s *site) write(name, content string) {
	s.t.Helper()
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
}

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.Command(program(s.t), args...)
	cmd.Dir = s.dir
	return cmd
}

// serve runs `bridge serve` until the test ends, and shows its log on a failure.
func (s *site) serve() *rig.Receiver {
	s.t.Helper()
	receiver, err := rig.StartReceiver(s.t.Context(), s.command("serve"))
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		if receiver.Kill(); s.t.Failed() {
			output := receiver.Output()
			s.t.Log(output[max(0, len(output)-4000):])
		}
	})
	return receiver
}

// run runs a command that must succeed, and returns its standard output.
func (s *site) run(args ...string) string {
	s.t.Helper()
	var stderr bytes.Buffer
	cmd := s.command(args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	require.NoError(s.t, err, "bridge %v: %s%s", args, output, &stderr)
	return string(output)
}

// fail runs a command that must fail, and returns both its outputs.
func (s *site) fail(args ...string) string {
	s.t.Helper()
	output, err := s.command(args...).CombinedOutput()
	require.Error(s.t, err, "bridge %v: %s", args, output)
	return string(output)
}

// list runs a listing command with --json.
func list[T any](s *site, args ...string) (rows []T) {
	s.t.Helper()
	for line := range bytes.Lines([]byte(s.run(append(args, "--json")...))) {
		var row T
		require.NoError(s.t, json.Unmarshal(line, &row))
		rows = append(rows, row)
	}
	return rows
}

func (s *site) events(flags ...string) []ops.EventRecord {
	s.t.Helper()
	return list[ops.EventRecord](s, append([]string{"events"}, flags...)...)
}

func (s *site) url(path string) string { return "http://" + s.listen + path }

// sendFunds posts a body to the funds source, and returns the status and result.
func (s *site) sendFunds(body []byte) string {
	answer, err := standin.Send(s.t.Context(), s.url("/webhooks/funds"), sixMM, body)
	if err != nil {
		return err.Error()
	}
	return answer.String()
}

// adminStatus returns the status of a GET on the admin listener, or 0.
func (s *site) adminStatus(path string) int {
	response, err := http.Get("http://" + s.admin + path)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func order(id uint64) []byte { return standin.FundsEvent{OrderID: id}.Body() }

// differs returns an error for [eventually] unless got is want.
func differs[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// try runs a command for [eventually], and puts its output in the error.
func (s *site) try(args ...string) error {
	if output, err := s.command(args...).CombinedOutput(); err != nil {
		return fmt.Errorf("bridge %v: %w: %s", args, err, output)
	}
	return nil
}

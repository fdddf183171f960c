// Package install tests the bridge as users get it: from a release's files, from
// a git URL, and as a library. It works offline, from Go's module cache.
package install

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/tests/rig"
)

const (
	module   = "github.com/bridge/bridge"
	checkout = "../.."
)

// place is a folder to run commands in, with additions to their environment.
type place struct {
	t   *testing.T
	dir string
	env []string
}

func in(t *testing.T, dir string, env ...string) place {
	return place{t, dir, append([]string{"GOPROXY=off", "GOWORK=off", "GIT_ALLOW_PROTOCOL=file"}, env...)}
}

func (p place) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = p.dir
	cmd.Env = append(cmd.Environ(), p.env...)
	return cmd
}

// run runs a command that must succeed, and returns its standard output.
func (p place) run(program string, args ...string) string {
	p.t.Helper()
	var stderr bytes.Buffer
	cmd := p.command(program, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	require.NoError(p.t, err, "%s %v: %s%s", program, args, output, &stderr)
	return string(output)
}

func (p place) read(name string) string {
	p.t.Helper()
	text, err := os.ReadFile(filepath.Join(p.dir, name))
	require.NoError(p.t, err)
	return string(text)
}

func (p place) write(name, content string) {
	p.t.Helper()
	require.NoError(p.t, os.WriteFile(filepath.Join(p.dir, name), []byte(content), 0o600))
}

// mainJob does what a new user does, in an empty folder, and leaves the bridge
// serving there. It returns the folder and the id of the one event.
func mainJob(t *testing.T, bridge string) (site place, id string) {
	t.Helper()
	site = in(t, t.TempDir())
	site.run(bridge, "init", "6mm", "--merchant", "16")
	site.write("bridge.yaml", strings.Replace(site.read("bridge.yaml"), "listen: :8080", "listen: "+rig.FreeAddress(), 1)+`
admin: {listen: "127.0.0.1:0"}
nats: {listen: "127.0.0.1:0"}
consumers:
  copy: {sources: [6mm], exec: [sh, -c, "cat > delivered.json"]}
  table: {sources: [6mm], sql: {sqlite: events.db}}
`)
	server, err := rig.StartReceiver(t.Context(), site.command(bridge, "serve"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Stop(), server.Output()) })

	require.Contains(t, site.run(bridge, "send", "6mm"), "RECEIVED")
	var event struct{ ID, Body string }
	require.NoError(t, json.Unmarshal([]byte(site.run(bridge, "events", "--json")), &event))
	require.NoError(t, rig.Until(t.Context(), func() error {
		if list := site.run(bridge, "consumers", "list", "--json"); strings.Count(list, `"handled":1`) != 2 {
			return errors.New("the consumers have not finished: " + list)
		}
		return nil
	}))
	require.Equal(t, event.Body, site.read("delivered.json"))
	require.Contains(t, site.run(bridge, "send", "6mm", "delivered.json"), "DUPLICATE")
	return site, event.ID
}

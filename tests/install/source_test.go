package install

import (
	"debug/buildinfo"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/tests/rig"
)

// download commits the working tree to a new repository, has Go fetch the module
// from that git URL, and returns its folder. The fetch has a module cache of its
// own, so that no made-up version is left in the user's.
func download(t *testing.T) string {
	t.Helper()
	repository := t.TempDir()
	tree, err := filepath.Abs(checkout)
	require.NoError(t, err)
	git := in(t, repository, "GIT_CONFIG_GLOBAL="+os.DevNull)
	git.run("git", "init")
	git.run("git", "--work-tree", tree, "add", "--all")
	git.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message", "Snapshot")
	git.run("git", "tag", "v0.0.1")

	var fetched struct{ Dir string }
	require.NoError(t, json.Unmarshal([]byte(in(t, t.TempDir(),
		"GOMODCACHE="+t.TempDir(), "GOFLAGS=-modcacherw", "GONOPROXY="+module, "GONOSUMDB="+module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
	).run("go", "mod", "download", "-json", module+"@v0.0.1")), &fetched))
	return fetched.Dir
}

func TestFromAGitURLAndAsALibrary(t *testing.T) {
	t.Parallel()
	rig.Need(t, "git")
	bin := t.TempDir()
	source := in(t, download(t), "GOBIN="+bin)
	require.NotRegexp(t, `(?m)^(replace|exclude)\b`, source.read("go.mod"), "`go install` at a version refuses these")
	source.run("go", "install", "-ldflags=-s -w", "./cmd/bridge")
	site, id := mainJob(t, filepath.Join(bin, "bridge"))

	// The merchant's module starts with our requirements, as resolving them needs the network.
	own := in(t, t.TempDir(), "GOBIN="+bin)
	require.NoError(t, os.CopyFS(own.dir, os.DirFS("testdata/consumer")))
	own.write("go.mod", source.read("go.mod"))
	own.write("go.sum", source.read("go.sum"))
	own.run("go", "mod", "edit", "-module=example.com/consumer", "-require="+module+"@v0.0.1", "-replace="+module+"="+source.dir)
	own.run("go", "install", "-ldflags=-s -w")
	program := filepath.Join(bin, "consumer")
	consumer, err := rig.Start(site.command(program))
	require.NoError(t, err)
	defer consumer.Kill()
	_, err = consumer.WaitLine(t.Context(), "handled "+id)
	require.NoError(t, err)

	const pgx, sqlite = "github.com/jackc/pgx", "modernc.org/sqlite"
	server := []string{"nats-io/nats-server", "valyala/fasthttp", "caddyserver/certmagic", "prometheus/client_golang"}
	linked := func(program string) string {
		info, err := buildinfo.ReadFile(program)
		require.NoError(t, err)
		return info.String()
	}
	for _, heavy := range append(server, pgx, sqlite) {
		require.Contains(t, linked(filepath.Join(bin, "bridge")), heavy)
		require.NotContains(t, linked(program), heavy)
	}
	for inbox, otherDriver := range map[string]string{"postgres": sqlite, "sqlite": pgx} {
		imports := own.run("go", "list", "-deps", module+"/consumers/"+inbox)
		for _, heavy := range append(server, otherDriver) {
			require.False(t, strings.Contains(imports, heavy), "consumers/%s imports %s", inbox, heavy)
		}
	}
}

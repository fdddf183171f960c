package install

import (
	"debug/buildinfo"
	"debug/elf"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/tests/rig"
)

var dist = flag.String("dist", "", "test the whole release in this folder, instead of building one for this platform")

const platform = runtime.GOOS + "_" + runtime.GOARCH

// buildRelease runs GoReleaser for this platform alone. It leaves cgo and
// -trimpath as the tests have them, as a change recompiles every dependency.
func buildRelease(t *testing.T) string {
	t.Helper()
	rig.Need(t, "goreleaser")
	source, out := in(t, checkout), in(t, t.TempDir())
	config := source.read(".goreleaser.yaml")
	for pattern, replacement := range map[string]string{`targets: .*`: "targets: [" + platform + "]", `env: \[CGO_ENABLED=0\]`: "", `flags: \[-trimpath\]`: ""} {
		require.Regexp(t, pattern, config)
		config = regexp.MustCompile(pattern).ReplaceAllString(config, replacement)
	}
	folder := filepath.Join(out.dir, "dist")
	out.write("goreleaser.yaml", fmt.Sprintf("%s\ndist: %q\n", config, folder))
	source.run("goreleaser", "release", "--snapshot", "--config", filepath.Join(out.dir, "goreleaser.yaml"))
	return folder
}

// only returns the one file that matches a pattern.
func only(t *testing.T, dir, pattern string) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, pattern))
	require.NoError(t, err)
	require.Len(t, files, 1, pattern)
	return files[0]
}

func TestARelease(t *testing.T) {
	t.Parallel()
	folder := *dist
	if folder == "" {
		folder = buildRelease(t)
	} else {
		t.Run("every platform", func(t *testing.T) { testStatic(t, folder) })
	}
	t.Run("archive", func(t *testing.T) { testArchive(t, only(t, folder, "*_"+platform+".tar.gz")) })
	if runtime.GOOS == "linux" {
		t.Run("deb", func(t *testing.T) { testDeb(t, only(t, folder, "*_"+platform+".deb")) })
	}
}

func testStatic(t *testing.T, folder string) {
	for _, target := range []string{"linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64", "windows_amd64"} {
		only(t, folder, "*_"+target+".*[pz]") // .zip or .tar.gz
		program := only(t, folder, "bridge_"+target+"*/bridge*")
		info, err := buildinfo.ReadFile(program)
		require.NoError(t, err)
		require.Contains(t, info.String(), "CGO_ENABLED=0")
		if strings.HasPrefix(target, "linux") {
			file, err := elf.Open(program)
			require.NoError(t, err)
			require.Nil(t, file.Section(".interp"), "%s needs a dynamic loader", target)
			require.NoError(t, file.Close())
		}
	}
}

func testArchive(t *testing.T, archive string) {
	out := in(t, t.TempDir())
	out.run("tar", "-xzf", archive)
	folder := only(t, out.dir, "bridge_*")
	for _, file := range []string{"docs/operations.md", "alerts.yml", "bridge.schema.json", "completions/bridge.zsh"} {
		require.FileExists(t, filepath.Join(folder, file))
	}
	bridge := filepath.Join(folder, "bridge")
	require.Contains(t, out.run(bridge, "version"), "bridge "+strings.Split(filepath.Base(folder), "_")[1]+" ")
	mainJob(t, bridge)
}

// testDeb unpacks the package and leaves the machine's own users and services alone.
func testDeb(t *testing.T, deb string) {
	rig.Need(t, "dpkg-deb", "systemd-analyze")
	root := in(t, t.TempDir())
	root.run("dpkg-deb", "--raw-extract", deb, "package")
	root.dir = filepath.Join(root.dir, "package")
	require.Equal(t, "/etc/bridge/bridge.yaml", strings.TrimSpace(root.read("DEBIAN/conffiles")))
	for _, script := range []string{"postinst", "prerm", "postrm"} {
		root.run("sh", "-n", "DEBIAN/"+script)
	}

	// Each of the package's own paths that the unit and the config name is in it.
	unit, config := root.read("lib/systemd/system/bridge.service"), root.read("etc/bridge/bridge.yaml")
	for _, path := range regexp.MustCompile(`/usr/\S*bridge\S*\w|/etc/bridge/\S+yaml`).FindAllString(unit+config, -1) {
		require.FileExists(t, filepath.Join(root.dir, path))
	}
	bridge := filepath.Join(root.dir, "usr/bin/bridge")
	root.write("bridge.service", strings.ReplaceAll(unit, "/usr/bin/bridge", bridge))
	complaints, err := root.command("systemd-analyze", "verify", "--man=no", "./bridge.service").CombinedOutput()
	require.NoError(t, err, string(complaints))
	require.NotContains(t, string(complaints), "bridge.service")

	// The config asks for a source, and its example is one.
	root.env = append(root.env, "BRIDGE_CONFIG=etc/bridge/bridge.yaml")
	output, err := root.command(bridge, "check").CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(output), "needs at least one source")
	head, example, _ := strings.Cut(config, "\nsources:")
	root.write("etc/bridge/bridge.yaml", head+"\nsources:"+strings.ReplaceAll(example, "\n#", "\n"))
	require.NoError(t, os.Mkdir(filepath.Join(root.dir, "etc/bridge/secrets"), 0o700))
	root.write("etc/bridge/secrets/payments.secret", "whsec_c2VjcmV0\n")
	require.Contains(t, root.run(bridge, "check"), "payments")
}

package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/tests/rig"
)

const shellBlock = "(?s)```sh\n(.*?)```"

// manual returns the text of each page, by its path.
func manual(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"../*.md", "../docs/*.md", "../docs/*/*.md", "../examples/*/*.md"} {
		files, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			pages[file] = string(text)
		}
	}
	return pages
}

func TestEveryConfigInTheManualIsValid(t *testing.T) {
	t.Parallel()
	for file, text := range manual(t) {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1) {
			s := newSite(t, "")
			s.write(conf.DefaultFile, block[1])
			check := s.command("check", "--offline")
			for _, name := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllStringSubmatch(block[1], -1) {
				value := "c29tZSB0ZXh0IHRoYXQgaXMgbG9uZyBlbm91Z2g="
				if strings.HasSuffix(name[1], "DATABASE_URL") {
					value = "postgres://127.0.0.1:1/none"
				}
				check.Env = append(check.Environ(), name[1]+"="+value)
			}
			output, err := check.CombinedOutput()
			assert.NoError(t, err, "%s:\n%s%s", file, block[1], output)
		}
	}
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	t.Parallel()
	pages := manual(t)
	notInAnchor := regexp.MustCompile(`[^\w -]`)
	for file, text := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(text, -1) {
			target := file
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(file), link[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, file)
			anchors := []string{""}
			for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(pages[target], -1) {
				anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
			}
			assert.Contains(t, anchors, link[2], "%s links to %s", file, target)
		}
	}
}

func TestTheReferenceNamesEveryCommandKeyAndFolder(t *testing.T) {
	t.Parallel()
	pages := manual(t)
	commands := regexp.MustCompile(`(?m)^  ([a-z]+) +[A-Z]`).FindAllStringSubmatch(newSite(t, "").run("--help"), -1)
	require.Greater(t, len(commands), 15)
	for _, command := range commands {
		assert.Regexp(t, "`"+command[1]+"[` ]", pages["../docs/commands.md"])
	}
	for _, file := range []string{"admin", "config", "consumer", "encryption", "source", "store", "tls"} {
		for _, key := range matchesIn(t, "../conf/"+file+".go", `yaml:"(\w+)"`) {
			assert.True(t, regexp.MustCompile("[`.]"+key+"[`.]").MatchString(pages["../docs/configuration.md"]), key)
		}
	}
	packages, err := filepath.Glob("../internal/*")
	require.NoError(t, err)
	for _, dir := range packages {
		assert.True(t, strings.Contains(pages["../docs/architecture.md"], "`"+filepath.Base(dir)+"`"), dir)
	}
}

func TestTheReadmeRuns(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	require.NoError(t, os.Remove(filepath.Join(s.dir, conf.DefaultFile)))
	for line := range strings.Lines(matchesIn(t, "../README.md", shellBlock)[0]) {
		if !strings.HasPrefix(line, "bridge serve") {
			s.shell("sh", line)
			continue
		}
		// The default ports may be taken here.
		written, err := os.ReadFile(filepath.Join(s.dir, conf.DefaultFile))
		require.NoError(t, err)
		s.configure(strings.Replace(string(written), "listen: :8080\n", embeddedNATS, 1))
		s.serve()
	}
	require.Len(t, s.events(), 1)
}

func TestTheCommandsInTheManualRun(t *testing.T) {
	t.Parallel()
	config := embeddedNATS + fundsSource + "  payments: {sender: 6mm, secrets: [" + sixMM.Secret + "], merchant: 16}"
	s := newSite(t, config)
	s.serve()
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(1)))
	var head strings.Builder
	require.NoError(t, sixMM.Sign(order(1), time.Unix(1700000000, 0)).Write(&head))
	s.write("request.http", fmt.Sprintf("POST /webhooks/payments HTTP/1.1\r\n%s\r\n%s", &head, order(1)))
	s.write("empty.yaml", "data_dir: empty\n"+config)

	for _, page := range []string{"commands", "senders", "storage", "repair"} {
		for _, block := range matchesIn(t, "../docs/"+page+".md", shellBlock) {
			if strings.HasPrefix(block, "bridge restore") {
				block = "export BRIDGE_CONFIG=empty.yaml\n" + block
			}
			s.shell("sh", "set -e\n"+block)
		}
	}
	require.Equal(t, s.events(), s.events("--config", "empty.yaml"))
}

func TestDemoShowsWhatTheStoreHolds(t *testing.T) {
	t.Parallel()
	s := newSite(t, "not a config")
	report := s.run("demo")
	for _, row := range []string{
		`retries it +200 DUPLICATE +event 1, evt_1`,
		`rotated key +200 RECEIVED +event 4`,
		`another amount +409 CONFLICT +quarantine 1, conflict`,
		`forged transfer +401 INVALID_SIGNATURE +nothing`,
		`payment.succeeded +3 +dropped as stale +applied`,
		`dead letter: user-0`,
	} {
		assert.Regexp(t, row, report)
	}

	kept, err := rig.Start(s.command("demo", "--keep"))
	require.NoError(t, err)
	defer kept.Kill()
	_, err = kept.WaitLine(t.Context(), "token=")
	require.NoError(t, err)
	hint, err := kept.WaitLine(t.Context(), "--config")
	require.NoError(t, err)
	config := strings.Fields(hint)[2]
	eventually(t, func() error { return differs(len(s.events("--config", config)) > 10, true) })
	require.NoError(t, kept.Stop())
	require.NoFileExists(t, config)
}

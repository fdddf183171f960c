package tests

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
)

// Each folder in testdata/stores is what some version wrote: a data folder, a
// backup, and what the listings printed. Every later version must open them
// all, so a folder is never changed once its version is released.
const fixtures = "testdata/stores"

var newFixture = flag.String("fixture", "", "write a store of this version to "+fixtures+", under this name")

var fixtureListings = map[string][]string{
	"events.jsonl":     {"events"},
	"quarantine.jsonl": {"quarantine", "list"},
	"consumers.jsonl":  {"consumers", "list"},
	"state.jsonl":      {"state"},
	"dead.jsonl":       {"dead", "list"},
}

// forever keeps a fixture's identities inside the dedup window.
const forever = "36500d"

// fixtureSite has a source with sequences, and a consumer that keeps order.
type fixtureSite struct {
	*site
	confirmo *standin.Confirmo
}

func newFixtureSite(t *testing.T) fixtureSite {
	t.Helper()
	confirmo, err := standin.NewConfirmo()
	require.NoError(t, err)
	t.Cleanup(confirmo.Close)
	s := fixtureSite{newSite(t, ""), confirmo}
	s.setWindow(forever)
	return s
}

func (s fixtureSite) setWindow(window string) {
	s.configure(embeddedNATS + fmt.Sprintf(`data_dir: data
stream: {dedup_window: %s}
sources:
  subscriptions: {sender: confirmo, path: /subscriptions, jwks_url: %q}
consumers:
  entitlements:
    sources: [subscriptions]
    mode: latest
    retry: {attempts: 1}
    exec: [sh, -c, 'if grep -q poison && test ! -e cured; then exit 1; else echo handled >> handled.txt; fi']
`, window, s.confirmo.JWKSURL()))
}

func (s fixtureSite) send(want, resource string, sequence int64, note string) {
	s.t.Helper()
	body := standin.SubscriptionEvent{
		ID: fmt.Sprint(resource, "-", sequence), ResourceID: resource, Sequence: sequence, Data: fmt.Appendf(nil, `{"note":%q}`, note),
	}.Body()
	answer, err := standin.Send(s.t.Context(), s.url("/subscriptions"), s.confirmo, body)
	require.NoError(s.t, err)
	require.Equal(s.t, want, answer.Result)
}

func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("`task fixture -- NAME` runs it")
	}
	dir, err := filepath.Abs(filepath.Join(fixtures, *newFixture))
	require.NoError(t, err)
	require.NoDirExists(t, dir)

	// The first two events are pruned, one of them from under a dead letter.
	s := newFixtureSite(t)
	s.setWindow("1s")
	bridge := s.serve()
	s.send("RECEIVED", "pruned", 5, "")
	s.send("RECEIVED", "kept", 1, "poison")
	eventually(t, func() error {
		s.run("prune", "--yes")
		return differs(len(s.events()), 0)
	})
	require.NoError(t, bridge.Stop())

	s.setWindow(forever)
	bridge = s.serve()
	s.send("RECEIVED", "ordered", 1<<53+1, "žluťoučký")
	s.send("RECEIVED", "ordered", 7, "stale")
	s.send("RECEIVED", "dead", 1, "poison")
	s.send("DUPLICATE", "dead", 1, "a conflict")
	s.awaitConsumers()
	s.run("consumers", "pause", "entitlements")
	s.send("RECEIVED", "waiting", 1, "")
	require.NoError(t, bridge.Stop())

	require.NoError(t, os.CopyFS(filepath.Join(dir, "data", "jetstream"), os.DirFS(s.path("data/jetstream")))) // and no credential
	s.run("backup", filepath.Join(dir, "store.backup"))
	for name, command := range fixtureListings {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(s.run(append(command, "--json")...)), 0o600))
	}
}

func TestStoresOfEarlierVersionsOpen(t *testing.T) {
	t.Parallel()
	backups, err := filepath.Glob(filepath.Join(fixtures, "*", "store.backup"))
	require.NoError(t, err)
	require.NotEmpty(t, backups)
	for _, file := range backups {
		dir, err := filepath.Abs(filepath.Dir(file))
		require.NoError(t, err)
		t.Run(filepath.Base(dir)+"/folder", func(t *testing.T) {
			t.Parallel()
			s := newFixtureSite(t)
			require.NoError(t, os.CopyFS(s.path("data"), os.DirFS(filepath.Join(dir, "data"))))
			s.requireFixture(dir)
		})
		t.Run(filepath.Base(dir)+"/backup", func(t *testing.T) {
			t.Parallel()
			s := newFixtureSite(t)
			s.run("restore", filepath.Join(dir, "store.backup"))
			s.requireFixture(dir)
		})
	}
}

func (s fixtureSite) requireFixture(dir string) {
	for name, command := range fixtureListings {
		text, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(s.t, err)
		lines := bytes.Split(bytes.TrimSpace(text), []byte("\n"))
		rows := list[map[string]json.RawMessage](s.site, command...)
		require.Len(s.t, rows, len(lines), name)
		for i, line := range lines {
			var want map[string]json.RawMessage
			require.NoError(s.t, json.Unmarshal(line, &want))
			require.Subset(s.t, rows[i], want, name) // a later version may print more
		}
	}

	s.serve()
	s.send("DUPLICATE", "waiting", 1, "")
	s.send("RECEIVED", "pruned", 4, "stale")
	s.send("RECEIVED", "ordered", 1<<53, "stale")
	s.send("RECEIVED", "ordered", 1<<53+2, "")
	s.run("consumers", "resume", "entitlements")
	s.awaitConsumers()
	require.Equal(s.t, 2, s.handled(), "the event that was waiting, and the one that is not stale")

	s.write("cured", "")
	s.run("dead", "retry", "--consumer", "entitlements", "--all")
	eventually(s.t, func() error { return differs(s.handled(), 4) })
	require.Empty(s.t, strings.TrimSpace(s.run("dead", "list", "--json")))
}

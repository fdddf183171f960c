package tests

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/tests/rig"
)

// shop is a merchant: a site with a Confirmo source and a latest consumer named
// "app", and the endpoint that the consumer posts to.
type shop struct {
	*site
	confirmo *standin.Confirmo
	config   string

	mu    sync.Mutex
	posts []http.Header
}

// newShop answers each post with the status that answer returns.
func newShop(t *testing.T, nats string, answer func(*http.Request) int) *shop {
	confirmo, err := standin.NewConfirmo()
	require.NoError(t, err)
	t.Cleanup(confirmo.Close)
	s := &shop{confirmo: confirmo}
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.posts = append(s.posts, r.Header)
		s.mu.Unlock()
		w.WriteHeader(answer(r))
	}))
	t.Cleanup(app.Close)
	s.config = fmt.Sprintf(`%ssources:
  subs: {sender: confirmo, path: /webhooks/subs, jwks_url: %q}
consumers:
  app: {sources: [subs], mode: latest, retry: {min: 5ms, max: 20ms}, http: {url: %q}}
`, nats, confirmo.JWKSURL(), app.URL)
	s.site = newSite(t, s.config)
	return s
}

// change sends an event whose id is like "a3".
func (s *shop) change(resource string, sequence int) {
	s.t.Helper()
	body := standin.SubscriptionEvent{ID: fmt.Sprint(resource, sequence), ResourceID: resource, Sequence: int64(sequence)}.Body()
	answer, err := standin.Send(s.t.Context(), s.url("/webhooks/subs"), s.confirmo, body)
	require.NoError(s.t, err)
	require.Equal(s.t, "200 RECEIVED", answer.String())
}

// posted returns one header of each post so far.
func (s *shop) posted(header string) (values []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, post := range s.posts {
		values = append(values, post.Get(header))
	}
	return values
}

func (s *shop) status() ops.ConsumerRecord {
	s.t.Helper()
	return list[ops.ConsumerRecord](s.site, "consumers", "list")[0]
}

func (s *shop) settle() (status ops.ConsumerRecord) {
	s.t.Helper()
	eventually(s.t, func() error {
		status = s.status()
		return differs(fmt.Sprint(status.Status, status.Lag, status.Replaying), fmt.Sprint("running", 0, false))
	})
	return status
}

func TestKillNeverSendsAResourceBackwards(t *testing.T) {
	t.Parallel()
	const resources, changes, kills = 8, 30, 4
	var calls atomic.Int64
	var failing sync.Map
	s := newShop(t, embeddedNATS, func(r *http.Request) int {
		time.Sleep(10 * time.Millisecond) // work, so that each kill finds calls under way
		if _, before := failing.LoadOrStore(r.Header.Get("Bridge-Id"), true); calls.Add(1)%7 == 0 && !before {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	server := s.serve()
	s.run("consumers", "pause", "app")
	for i := range changes {
		for r := range resources {
			s.change(fmt.Sprint("r", r, "-"), i+[]int{1, 1, -2}[i%3]) // 1, 2, 0, 4, 5, 3, …
		}
	}
	s.run("consumers", "resume", "app")
	for kill := range int64(kills) {
		eventually(t, func() error { return differs(calls.Load() > kill*30, true) })
		server.Kill()
		server = s.serve()
	}
	status := s.settle()

	seen := map[string][]int{}
	sequences := s.posted("Bridge-Sequence")
	for i, resource := range s.posted("Bridge-Resource-Id") {
		sequence, _ := strconv.Atoi(sequences[i])
		seen[resource] = append(seen[resource], sequence)
	}
	require.Len(t, seen, resources)
	for resource, sequences := range seen {
		require.True(t, slices.IsSorted(sequences), "%s: %v", resource, sequences)
		require.Len(t, slices.Compact(sequences), changes*2/3, resource)
	}
	require.Equal(t, []uint64{resources * changes * 2 / 3, resources * changes / 3}, []uint64{status.Handled, status.Stale})
}

func TestStandbyTakesOverFromAKilledBridge(t *testing.T) {
	t.Parallel()
	var stuck atomic.Bool
	stuck.Store(true)
	release := make(chan struct{})
	defer close(release)
	s := newShop(t, externalNATS(startNATS(t, rig.NATSOptions{}).URL()), func(*http.Request) int {
		if stuck.Swap(false) {
			<-release
		}
		return http.StatusOK
	})
	first := s.serve()
	s.change("a", 2)
	s.change("a", 1)
	s.change("a", 3)
	eventually(t, func() error { return differs(len(s.posted("Bridge-Id")), 1) })
	newSite(t, s.config).serve()
	eventually(t, func() error { return differs(len(s.status().Standbys), 1) })

	first.Kill()
	killed := time.Now()
	eventually(t, func() error { return differs(len(s.posted("Bridge-Id")), 3) })
	t.Log("work resumed after", time.Since(killed))
	require.Equal(t, []string{"a2", "a2", "a3"}, s.posted("Bridge-Id"))
	require.Equal(t, []string{"1", "1", "1"}, s.posted("Bridge-Attempt"))
}

func TestConsumerCommandsWithAndWithoutAServer(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	s := newShop(t, embeddedNATS, func(r *http.Request) int {
		if r.Header.Get("Bridge-Resource-Id") == "bad" && !mended.Load() {
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	server := s.serve()
	s.change("a", 2)
	s.change("a", 1)
	for sequence := range 3 {
		s.change("bad", sequence)
	}
	require.EqualValues(t, 3, s.settle().Dead)
	require.Contains(t, s.fail("consumers", "remove", "app"), "is running")
	require.Contains(t, s.fail("consumers", "pause", "ap"), "this store has app")
	require.Contains(t, s.fail("dead", "retry", "--consumer", "app"), "either offsets")
	require.Contains(t, s.fail("dead", "drop", "--consumer", "app", "1"), "has no dead letter")
	require.Equal(t, "retrying 5\n", s.run("dead", "retry", "--consumer", "app", "bad2"))
	s.settle()
	require.NoError(t, server.Stop())

	require.Regexp(t, `app +stopped +latest +0 +- +0 +3 +1 +4 +1 +0`, s.run("consumers"))
	dead := list[ops.DeadRecord](s.site, "dead", "list")
	require.Len(t, dead, 3)
	require.Equal(t, s.events()[2], dead[0].EventRecord)
	require.Equal(t, []any{"app", 1}, []any{dead[0].Consumer, dead[0].Attempts})
	require.Contains(t, dead[0].Error, "422")
	require.Regexp(t, `app +subs +subscription +a +2 +2\n$`, s.run("state", "app", "--resource", "a"))
	require.Nil(t, list[ops.StateRecord](s.site, "state")[0].Sequence, "nothing of bad was applied")
	require.Regexp(t, `app +stale .* a1\n$`, s.run("state", "--dropped", "--resource", "a"))

	require.Contains(t, s.run("dead", "retry", "--consumer", "app", "5"), "app is stopped")
	require.Equal(t, "dropped 2 dead letters\n", s.run("dead", "drop", "--consumer", "app", "--all"))
	require.Empty(t, s.run("dead", "list", "--consumer", "app", "--json"))
	require.Contains(t, s.fail("replay", "app", "--resource", "a"), "not confirmed")
	replay := s.command("replay", "app", "--resource", "a")
	replay.Stdin = strings.NewReader("y\n")
	output, err := replay.Output()
	require.NoError(t, err)
	require.Contains(t, string(output), "1 event to replay to app\n1 more left out")
	s.run("consumers", "pause", "app")

	mended.Store(true)
	before := len(s.posted("Bridge-Id"))
	server = s.serve()
	require.Equal(t, "paused", s.status().Status)
	require.Len(t, s.posted("Bridge-Id"), before)
	s.run("consumers", "resume", "app")
	require.Zero(t, s.settle().Dead)
	require.ElementsMatch(t, []string{"bad2", "a2"}, s.posted("Bridge-Id")[before:])
	require.ElementsMatch(t, []string{"", "true"}, s.posted("Bridge-Replay")[before:])

	require.NoError(t, server.Stop())
	s.run("consumers", "remove", "app")
	require.Empty(t, s.run("consumers", "list", "--json"))
}

func TestNodeReadsTheStream(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("../examples/node/node_modules"); err != nil && os.Getenv("CI") == "" {
		t.Skip("needs Node and `npm install --prefix examples/node --no-package-lock`")
	}
	s := newSite(t, embeddedNATS+fundsSource)
	s.serve()
	body := standin.FundsEvent{OrderID: 1<<60 + 1, OrderType: "überweisung 5%"}.Body()
	require.Equal(t, "200 RECEIVED", s.sendFunds(body))
	node, err := rig.Start(exec.Command("node", "../examples/node/read.mjs", filepath.Join(s.dir, "bridge-data"), "funds"))
	require.NoError(t, err)
	defer node.Kill()
	line, err := node.WaitLine(t.Context(), "SUCCESS")
	require.NoError(t, err)
	e := s.events()[0]
	require.Equal(t, fmt.Sprintf("1 %s %s %s\n", e.ID, e.Type, body), line)
}

func TestConsumerGuidesQuoteCompiledCode(t *testing.T) {
	unindented := func(files ...string) (text string) {
		for _, file := range files {
			data, err := os.ReadFile(filepath.Join("..", file))
			require.NoError(t, err)
			text += strings.ReplaceAll(string(data), "\t", "")
		}
		return text
	}
	for page, sources := range map[string][]string{
		"docs/consumers.md": {"consumers/example_test.go", "bridgetest/consume_test.go", "examples/node/read.mjs"},
		"docs/sql.md":       {"consumers/postgres/example_test.go"},
	} {
		blocks := regexp.MustCompile("(?s)```(?:go|js)\n(.*?)```").FindAllStringSubmatch(unindented(page), -1)
		require.NotEmpty(t, blocks, page)
		for _, block := range blocks {
			require.Contains(t, unindented(sources...), block[1], page)
		}
	}
}

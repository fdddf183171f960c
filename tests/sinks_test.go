package tests

import (
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers/sqlite"
	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/internal/pgtest"
	"github.com/bridge/bridge/tests/rig"
)

// sinkSite has the funds source and, for each sink, a consumer named for its place: c0, c1 and so on.
func sinkSite(t *testing.T, sinks ...string) *site {
	t.Parallel()
	config := embeddedNATS + fundsSource + "consumers:\n"
	for i, sink := range sinks {
		config += fmt.Sprintf("  c%d: {sources: [funds], retry: {min: 20ms, max: 50ms}, %s}\n", i, sink)
	}
	return newSite(t, config)
}

func (s *site) sendOrders(ids ...uint64) {
	for _, id := range ids {
		require.Equal(s.t, "200 RECEIVED", s.sendFunds(order(id)))
	}
}

func (s *site) waitForDeadLetter() (dead ops.DeadRecord) {
	eventually(s.t, func() error {
		letters := list[ops.DeadRecord](s, "dead", "list")
		if len(letters) > 0 {
			dead = letters[0]
		}
		return differs(len(letters), 1)
	})
	return dead
}

func TestHTTPSink(t *testing.T) {
	const secret = "whsec_YnJpZGdlIHRlc3Qgc2VjcmV0IDAxMjM0NTY3"
	verifier, err := standardwebhooks.NewWebhook(secret)
	require.NoError(t, err)
	var done sync.Map // from an order to the time of its first attempt, and then to true
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.NoError(t, verifier.Verify(body, r.Header))
		id := r.Header.Get("Bridge-Resource-Id")
		first, _ := done.LoadOrStore(id, time.Now())
		switch id + " " + r.Header.Get("Bridge-Attempt") {
		case "1 1":
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusServiceUnavailable)
		case "1 2":
			assert.GreaterOrEqual(t, time.Since(first.(time.Time)), time.Second)
			assert.Equal(t, order(1), body)
			done.Store(id, true)
		case "2 1":
			w.WriteHeader(http.StatusUnprocessableEntity)
		default:
			t.Errorf("unexpected request %v", r.Header)
		}
	}))
	t.Cleanup(app.Close)
	s := sinkSite(t, fmt.Sprintf(`http: {url: "%s/private", secret: %s}`, app.URL, secret))
	bridge := s.serve()
	s.sendOrders(1, 2)

	dead := s.waitForDeadLetter()
	require.Equal(t, "transfer:2:SUCCESS", dead.ID)
	require.Contains(t, dead.Error, "422")
	eventually(t, func() error {
		state, _ := done.Load("1")
		return differs[any](state, true)
	})
	require.NoError(t, bridge.Stop())
	require.NotContains(t, bridge.Output()+dead.Error, "private")
}

func TestExecSink(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the command is a shell script")
	}
	s := sinkSite(t, `exec: [sh, handle.sh], timeout: 2s, env: {GIVEN: "${PATH}"}`)
	s.write("handle.sh", `
		case "$BRIDGE_RESOURCE_ID $BRIDGE_ATTEMPT" in
		"1 1") sleep 600 ;;
		"1 "*) cat > part && test "$GIVEN" = "$PATH" && test -z "$PRIVATE" && mv part body ;;
		*) echo "no such order" >&2; exit 65 ;;
		esac`)
	serve := s.command("serve", "--config", filepath.Join(s.dir, "bridge.yaml"))
	serve.Dir, serve.Env = t.TempDir(), append(os.Environ(), "PRIVATE=secret")
	bridge, err := rig.StartReceiver(t.Context(), serve)
	require.NoError(t, err)
	defer bridge.Kill()
	s.sendOrders(1, 2)

	require.Equal(t, `command failed: exit status 65: "no such order"`, s.waitForDeadLetter().Error)
	eventually(t, func() error {
		body, _ := os.ReadFile(filepath.Join(s.dir, "body"))
		return differs(string(body), string(order(1)))
	})
	require.Contains(t, bridge.Output(), "timed out after 2s")
}

func waitForCount(t *testing.T, db *sql.DB, table string, want int) {
	t.Helper()
	eventually(t, func() error {
		var count int
		if err := db.QueryRow(`SELECT count(*) FROM ` + table).Scan(&count); err != nil {
			return err
		}
		return differs(count, want)
	})
}

func TestSQLSinksRideOutADatabaseThatIsDown(t *testing.T) {
	server := pgtest.New(t)
	server.Stop()
	url := strings.Replace(server.URL(), "@", ":private@", 1)
	s := sinkSite(t, fmt.Sprintf(`sql: {postgres: %q}`, url), `sql: {sqlite: events.db}`)
	file, err := sqlite.Open(filepath.Join(s.dir, "events.db"))
	require.NoError(t, err)
	defer file.Close()
	postgres, err := sql.Open("pgx", server.URL())
	require.NoError(t, err)
	defer postgres.Close()

	bridge := s.serve()
	s.sendOrders(1, 2, 3)
	waitForCount(t, file, "bridge_events", 3)
	_, err = bridge.WaitLine(t.Context(), "will retry")
	require.NoError(t, err)
	bridge.Kill()
	require.NotContains(t, bridge.Output(), "private")

	s.serve()
	s.sendOrders(4)
	require.NoError(t, server.Restart())
	for _, db := range []*sql.DB{file, postgres} {
		waitForCount(t, db, "bridge_resources", 4)
	}

	_, err = postgres.Exec(`TRUNCATE bridge_events, bridge_resources`)
	require.NoError(t, err)
	s.run("replay", "c0", "--reapply", "--yes")
	waitForCount(t, postgres, "bridge_events", 4)
	waitForCount(t, postgres, `bridge_resources WHERE body::jsonb ->> 'orderId' = resource_id`, 4)
}

func TestBadPostgresURLStopsStartUpWithoutItsPassword(t *testing.T) {
	t.Parallel()
	for _, url := range []string{"app:private@127.0.0.1:1/shop?sslmode=maybe&password=private", "localhost:1/private@127.0.0.1:1/shop"} {
		t.Run("", func(t *testing.T) {
			s := sinkSite(t, `sql: {postgres: "postgres://`+url+`"}`)
			for _, command := range []string{"check", "serve"} {
				output := s.fail(command)
				require.Contains(t, output, "bridge.yaml:7: consumers.c0: the Postgres URL is not valid")
				require.NotContains(t, output, "private")
			}
		})
	}
}

func TestAProgramLinksOnlyTheDriverThatItUses(t *testing.T) {
	t.Parallel()
	for pkg, unwanted := range map[string]string{
		"..":                    "pgx|modernc",
		"../consumers/postgres": "modernc",
		"../consumers/sqlite":   "pgx",
		"../senders/confirmo":   `\n.`, // nothing but itself
		"../senders/sixmm":      `\n.`, // nothing but itself
	} {
		deps, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", pkg).Output()
		require.NoError(t, err)
		require.NotRegexp(t, unwanted, string(deps), pkg)
	}
}

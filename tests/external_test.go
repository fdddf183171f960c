package tests

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

// manualPermissions returns the permissions that the manual lists, for a namespace.
func manualPermissions(t *testing.T, namespace string) string {
	listed := matchesIn(t, "../docs/external-nats.md", "(?s)```conf\n(permissions.*?)```")[0]
	if namespace == "" {
		return listed
	}
	own := `"` + namespace + `.>"`
	return strings.NewReplacer(`"webhooks.>"`, own, `"quarantine.>"`, own, `"bridge.>"`, own).Replace(listed)
}

// login returns the nats section for a user whose password is its name.
func login(server *rig.NATS, user, more string) string {
	return fmt.Sprintf("nats: {url: %q, server_syncs: true, user: %s, password: %[2]s, %s}\n", server.URL(), user, more)
}

func streamNames(t *testing.T, server *rig.NATS) (names []string) {
	lister := streamtest.Connect(t, stream.Server{URL: server.URL()}).StreamNames(t.Context())
	for name := range lister.Name() {
		names = append(names, name)
	}
	require.NoError(t, lister.Err())
	return names
}

// Each user may use only its own installation's subjects, and the server logs any
// attempt at another's.
func TestTwoInstallationsWithThePermissionsOfTheManual(t *testing.T) {
	t.Parallel()
	server := startNATS(t, rig.NATSOptions{Config: fmt.Sprintf(`no_auth_user: admin
authorization {users: [{user: admin, password: admin}
{user: plain, password: plain, %s}
{user: live, password: live, %s}
{user: spare, password: spare, %s}]}`, manualPermissions(t, ""), manualPermissions(t, "live"), manualPermissions(t, "spare"))})

	// Only the API's subjects name a stream.
	var mu sync.Mutex
	var requests []string
	watcher := streamtest.Connect(t, stream.Server{URL: server.URL()}).Conn()
	watch, err := watcher.Subscribe("$JS.API.>", func(msg *nats.Msg) {
		mu.Lock()
		defer mu.Unlock()
		requests = append(requests, msg.Subject)
	})
	require.NoError(t, err)
	require.NoError(t, watcher.Flush())
	live, _ := useEveryCommand(t, login(server, "live", "namespace: Live"), 10)
	require.NoError(t, watch.Unsubscribe())
	mu.Lock()
	require.NotEmpty(t, requests)
	for _, subject := range requests {
		require.NotRegexp(t, `\.(WEBHOOKS|BRIDGE_)`, subject)
	}
	mu.Unlock()
	for _, name := range streamNames(t, server) {
		require.Regexp(t, "^live_", name)
	}

	before := live.contents()
	plain, saved := useEveryCommand(t, login(server, "plain", ""), 20)
	require.Equal(t, before, live.contents())

	store, err := bridge.Connect(t.Context(), live.path("bridge.yaml"))
	require.NoError(t, err)
	defer store.Close()
	require.Equal(t, "live_WEBHOOKS", store.Names().Stream(stream.Name))

	spare := newSite(t, login(server, "spare", "namespace: spare")+fundsSource+ledger)
	spare.run("restore", plain.path("all.backup"))
	require.Equal(t, saved, spare.contents())
	eventually(t, func() error { return spare.try("consumers", "remove", "ledger", "--yes") }) // the backup has a lease
	require.NotContains(t, server.Nodes[0].Output(), "Violation")
}

// useEveryCommand serves a new installation, whose orders start at first, and
// returns what its file all.backup holds.
func useEveryCommand(t *testing.T, natsSection string, first uint64) (s *site, saved string) {
	s = newSite(t, natsSection+fundsSource+ledger)
	output, err := s.command("check").CombinedOutput()
	require.NoError(t, err, string(output))
	require.NotContains(t, string(output), "warning")
	running := s.serve()
	for _, body := range [][]byte{order(first), poison(first + 1), order(first + 2)} {
		require.Equal(t, "200 RECEIVED", s.sendFunds(body))
	}
	require.Equal(t, "200 DUPLICATE", s.sendFunds(order(first)))
	require.Equal(t, "409 CONFLICT", s.sendFunds(poison(first)))
	s.awaitConsumers()
	require.Equal(t, 2, s.handled())
	require.Len(t, s.events("--type", "transfer.*"), 3)
	saved = s.contents()
	for _, command := range []string{
		"check", "backup all.backup", "store check", "store repair", "state", "consumers pause ledger", "consumers resume ledger",
		"replay ledger --from 1 --to 1 --yes", "quarantine drop 1",
	} {
		s.run(strings.Fields(command)...)
	}
	eventually(t, func() error { return differs(s.handled(), 3) })
	require.NoError(t, running.Stop())
	s.configure(natsSection + fundsSource + ledger + "stream: {dedup_window: 1s}") // prune keeps the window
	s.serve()
	eventually(t, func() error {
		s.run("prune", "--before", "0s", "--yes")
		return differs(len(s.events()), 0)
	})
	require.Contains(t, s.run("dead", "list", "--json"), `"offset":2`)
	return s, saved
}

func TestASecondInstallationIsRefusedBeforeItChangesAnything(t *testing.T) {
	t.Parallel()
	server := startNATS(t, rig.NATSOptions{})
	withSecrets := func(secrets, more string) string {
		return externalNATS(server.URL()) + "sources:\n  funds: {sender: 6mm, merchant: 16, secrets: [" + secrets + "]}\n" + more
	}
	first, second := newSite(t, withSecrets("old", "")), newSite(t, withSecrets("new", ledger+"stream: {dedup_window: 1s}\n"))
	running := first.serve()
	refusal := second.fail("serve")
	require.Contains(t, refusal, "nats.namespace")
	require.Contains(t, refusal, fmt.Sprint("process ", running.ID()))
	require.NotContains(t, streamNames(t, server), stream.JournalPrefix+"ledger")
	store, err := stream.Dial(t.Context(), stream.Server{URL: server.URL()})
	require.NoError(t, err)
	defer store.Close()
	info, err := store.Info(t.Context())
	require.NoError(t, err)
	require.Equal(t, stream.DefaultDedupWindow, info.Config.Duplicates)
	warned, err := second.command("check").CombinedOutput()
	require.NoError(t, err)
	require.Contains(t, string(warned), "nats.namespace")

	first.configure(withSecrets("old, new", ""))
	require.Contains(t, reload(t, running), `"reloaded"`)
	second.serve()
	first.configure(withSecrets("old", ""))
	require.Contains(t, reload(t, running), "nats.namespace")
	first.configure(withSecrets("new", ""))
	require.Contains(t, reload(t, running), `"reloaded"`)
}

func TestCheckAndServeSayWhatStopsThem(t *testing.T) {
	t.Parallel()
	server := startNATS(t, rig.NATSOptions{Config: `accounts {SHOP {jetstream {max_streams: 3}, users: [
{user: all, password: all}
{user: events, password: events, permissions {publish: ["webhooks.>", "quarantine.>", "$JS.>"]}}]}}`})
	s := newSite(t, login(server, "events", "")+fundsSource)
	for _, command := range []string{"check", "serve"} {
		require.Regexp(t, `lacks permissions.* publish to bridge\.ledger\.`, s.fail(command))
	}
	s.run("check", "--offline")
	s.configure(login(server, "nobody", "") + fundsSource)
	require.Contains(t, s.fail("check"), "credentials")

	s.configure(login(server, "all", "") + fundsSource + ledger)
	require.Contains(t, s.fail("check"), "max_streams")
	running := s.serve()
	require.Regexp(t, `"level":"error".*max_streams`, running.Output())
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(1)))

	server.Kill()
	output, err := s.command("check").CombinedOutput()
	require.NoError(t, err)
	require.Contains(t, string(output), "NATS was not tested")
}

func TestAConsumerRunsWithinTightLimits(t *testing.T) {
	t.Parallel()
	external := streamtest.NewExternal(t, `max_payload: 64KB
jetstream {store_dir: $DIR, limits {max_ack_pending: 500, max_request_batch: 50, batch {max_msgs: 20}}}
accounts {SHOP {jetstream {max_file: 256MB, max_mem: 0, max_bytes_required: true, max_streams: 6, max_consumers: 4}, users: [{user: shop, password: shop}]}}
no_auth_user: shop`)
	var delivered atomic.Int64
	sink := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { delivered.Add(1) }))
	defer sink.Close()
	s := newSite(t, externalNATS(external.ClientURL())+fundsSource+
		fmt.Sprintf("consumers:\n  app: {sources: [funds], mode: latest, http: {url: %q}}\n", sink.URL))
	running := s.serve()
	store, err := stream.Dial(t.Context(), external.Address())
	require.NoError(t, err)
	defer store.Close()
	events := make([]event.Event, 3000)
	for i := range events {
		events[i] = streamtest.Numbered(i)
		events[i].Source = "funds"
	}
	_, err = store.AppendAll(t.Context(), events)
	require.NoError(t, err)
	s.awaitConsumers()
	require.EqualValues(t, len(events), delivered.Load())
	require.NotContains(t, running.Output(), `"level":"error"`)
}

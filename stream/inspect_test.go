package stream_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/commit"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

func inspect(t *testing.T, address stream.Server, settings stream.Settings) []stream.Finding {
	t.Helper()
	findings, err := stream.Inspect(t.Context(), address, stream.Plan{Settings: settings, Sources: []string{"funds"}, Consumers: []string{"a", "b"}})
	require.NoError(t, err)
	return findings
}

func requireFinding(t *testing.T, findings []stream.Finding, severity stream.Severity, text string) {
	t.Helper()
	found := slices.ContainsFunc(findings, func(f stream.Finding) bool { return f.Severity == severity && strings.Contains(f.Text, text) })
	require.True(t, found, "no %q of severity %d in %v", text, severity, findings)
}

func TestInspectNamesTheLimitThatStopsUs(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		server, account string
		settings        stream.Settings
		severity        stream.Severity
		limit           string
	}{
		{account: "max_streams: 2", severity: stream.StopsBridge, limit: "max_streams"},
		{account: "max_streams: 4", severity: stream.StopsConsumer, limit: "max_streams"},
		{account: "max_consumers: 1", severity: stream.StopsConsumer, limit: "max_consumers"},
		{account: "max_consumers: 3", severity: stream.Warning, limit: "max_consumers"},
		{account: "max_file: 0, max_mem: 1MB", severity: stream.StopsBridge, limit: "max_file"},
		{account: "max_file: 1MB", settings: stream.Settings{MaxBytes: 2 << 20}, severity: stream.StopsBridge, limit: "max_file"},
		{account: "disk_max_stream_bytes: 1MB", settings: stream.Settings{MaxBytes: 2 << 20}, severity: stream.StopsBridge, limit: "disk_max_stream_bytes"},
		{server: `limits {duplicate_window: "1h"}`, account: "max_file: 1GB", severity: stream.Warning, limit: "duplicate_window"},
		{server: `limits {duplicate_window: "1h"}`, account: "max_file: 1GB", settings: stream.Settings{DedupWindow: 2 * time.Hour}, severity: stream.StopsBridge, limit: "duplicate_window"},
		{account: "max_file: 1GB", settings: stream.Settings{Replicas: 3}, severity: stream.StopsBridge, limit: "single server"},
	} {
		t.Run(c.server+c.account, func(t *testing.T) {
			t.Parallel()
			address := limitedNATS(t, c.server, c.account).Address()
			requireFinding(t, inspect(t, address, c.settings), c.severity, c.limit)
			// The finding is a forecast, so NATS must agree with it.
			if _, err := stream.Provision(t.Context(), streamtest.Connect(t, address), c.settings); c.severity == stream.StopsBridge {
				require.ErrorIs(t, err, stream.ErrRefused)
				require.ErrorContains(t, err, c.limit)
			} else {
				require.NoError(t, err)
			}
		})
	}
	requireFinding(t, inspect(t, streamtest.NewExternal(t, "").Address(), stream.Settings{}), stream.StopsBridge, "JetStream")
}

func TestInspectChangesNothing(t *testing.T) {
	t.Parallel()
	address := limitedNATS(t, "", "max_file: 1GB").Address()
	js := streamtest.Connect(t, address)
	// The API takes requests in several goroutines, so the last may not be the slowest.
	state := func() (all []string) {
		require.Eventually(t, func() bool {
			account, err := js.AccountInfo(t.Context())
			return err == nil && account.API.Inflight == 0
		}, time.Minute, time.Millisecond)
		for info := range js.ListStreams(t.Context()).Info() {
			all = append(all, fmt.Sprintf("%+v %+v", info.Config, info.State))
		}
		return all
	}
	require.Empty(t, inspect(t, address, stream.Settings{}))
	require.Empty(t, state())

	appendSamples(t, mustProvision(t, js, stream.Settings{}), 3)
	for _, plain := range []string{stream.IndexName, stream.KeptName, stream.JournalPrefix + "a"} {
		_, err := stream.EnsureStream(t.Context(), js, plain, 1)
		require.NoError(t, err)
	}
	before := state()
	require.Empty(t, inspect(t, address, stream.Settings{MaxBytes: 1 << 20, DedupWindow: time.Hour}))
	require.Equal(t, before, state())
}

func TestInspectWarnsOfNATSsOwnLimitsOnOurStreams(t *testing.T) {
	t.Parallel()
	address := limitedNATS(t, "", "max_file: 1GB").Address()
	js := streamtest.Connect(t, address)
	mustProvision(t, js, stream.Settings{})
	for _, name := range []string{stream.Name, stream.LedgerName} {
		config := infoOf(t, js, name).Config
		config.MaxAge, config.MaxMsgs = 1000*time.Hour, 1000
		_, err := js.UpdateStream(t.Context(), config)
		require.NoError(t, err)
	}
	findings := inspect(t, address, stream.Settings{})
	for _, text := range []string{"WEBHOOKS has NATS's own max_age", "WEBHOOKS has NATS's own max_msgs", "BRIDGE_LEDGER has a limit"} {
		requireFinding(t, findings, stream.Warning, text)
	}
	mustProvision(t, js, stream.Settings{})
}

// restricted provisions a store, and returns the address of a user who lacks permissions.
func restricted(t *testing.T, permissions string) stream.Server {
	t.Helper()
	address := streamtest.NewExternal(t, fmt.Sprintf(`jetstream {store_dir: $DIR}
authorization {users: [{user: admin, password: admin}, {user: bridge, password: bridge, permissions: {%s}}]}
no_auth_user: admin`, permissions)).Address()
	appendSamples(t, mustProvision(t, streamtest.Connect(t, address), stream.Settings{}), 1)
	address.Options = []nats.Option{nats.UserInfo("bridge", "bridge")}
	return address
}

func TestInspectNamesWhatIsDenied(t *testing.T) {
	t.Parallel()
	findings := inspect(t, restricted(t, `publish: {deny: ["bridge.ledger.>", "$JS.API.STREAM.CREATE.*", "$JS.API.STREAM.DELETE.*"]}, subscribe: {deny: ["bridge.instances"]}`), stream.Settings{})
	requireFinding(t, findings, stream.StopsBridge, "subscribe to bridge.instances, publish to bridge.ledger.")
	requireFinding(t, findings, stream.StopsConsumer, "publish to $JS.API.STREAM.CREATE.BRIDGE_CONSUMER_a")
	requireFinding(t, findings, stream.Warning, "publish to $JS.API.STREAM.CREATE.WEBHOOKS,") // it exists
	requireFinding(t, findings, stream.Warning, "publish to $JS.API.STREAM.DELETE.WEBHOOKS,")
	requireFinding(t, inspect(t, restricted(t, `subscribe: {deny: ["_INBOX.>"]}`), stream.Settings{}), stream.StopsBridge, "subscribe to _INBOX.")
}

func TestADeniedRequestReturnsTheViolation(t *testing.T) {
	t.Parallel()
	address := restricted(t, `publish: {deny: ["webhooks.>", "$JS.API.DIRECT.>", "$JS.API.CONSUMER.>", "$JS.API.STREAM.CREATE.*", "$JS.ACK.>"]}`)
	js := streamtest.Connect(t, address)
	store, err := stream.Open(t.Context(), js)
	require.NoError(t, err)
	requireDenied := func(err error, subject string) {
		t.Helper()
		require.ErrorIs(t, err, stream.ErrRefused)
		require.ErrorContains(t, err, "may not publish to "+subject)
		require.NotErrorIs(t, err, context.DeadlineExceeded)
	}
	_, err = js.Publish(t.Context(), "webhooks.funds.a.b", nil)
	requireDenied(err, "webhooks.funds.a.b")
	_, err = store.Event(t.Context(), 1)
	requireDenied(err, "$JS.API.DIRECT.GET.WEBHOOKS")
	_, err = stream.CreateConsumer(t.Context(), js, stream.Name, jetstream.ConsumerConfig{Durable: "a"})
	requireDenied(err, "$JS.API.CONSUMER.CREATE.WEBHOOKS.a")
	_, err = stream.EnsureStream(t.Context(), js, stream.KeptName, 1)
	requireDenied(err, "$JS.API.STREAM.CREATE.BRIDGE_KEPT")
	events, err := js.Stream(t.Context(), stream.Name)
	require.NoError(t, err)
	requireDenied(events.ConsumerNames(t.Context()).Err(), "$JS.API.CONSUMER.NAMES.WEBHOOKS")
	brief, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	_, err = commit.Atomic(brief, js, []*nats.Msg{{Subject: "webhooks.funds.a.b"}, {Subject: "webhooks.funds.a.c"}})
	requireDenied(err, "webhooks.funds.a.b")

	unasked := make(chan error, 1)
	stream.OnDenied(js, func(err error) { unasked <- err })
	require.NoError(t, js.Conn().Publish("$JS.ACK.WEBHOOKS.a", nil))
	requireDenied(<-unasked, "$JS.ACK.WEBHOOKS.a")
}

func TestAStoreThatMayNotWriteEventsIsNotReady(t *testing.T) {
	t.Parallel()
	store, err := stream.Open(t.Context(), streamtest.Connect(t, restricted(t, `publish: {deny: "webhooks.>"}`)))
	require.NoError(t, err)
	_, err = store.Append(t.Context(), sample("denied"))
	require.ErrorIs(t, err, stream.ErrRefused)
	require.ErrorContains(t, store.Ready(t.Context()), "may not publish to webhooks.")
}

package tests

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/tests/rig"
)

// reload sends SIGHUP and returns the log line that answers it.
func reload(t *testing.T, server *rig.Receiver) (answer string) {
	t.Helper()
	before := len(server.Output())
	server.Signal(syscall.SIGHUP)
	eventually(t, func() error {
		for answer = range strings.Lines(server.Output()[before:]) {
			if strings.Contains(answer, `"message":"reload`) {
				return nil
			}
		}
		return fmt.Errorf("no answer to SIGHUP in:\n%s", server.Output()[before:])
	})
	return answer
}

func (s *site) sendAs(signer standin.Signer, path string, body []byte) string {
	s.t.Helper()
	answer, err := standin.Send(s.t.Context(), s.url(path), signer, body)
	require.NoError(s.t, err)
	return answer.String()
}

func TestReloadUnderLoadFailsNoRequest(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	delivered := map[string]int{} // by consumer
	lastPath := ""
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		consumer, _, _ := strings.Cut(r.URL.Path[1:], "/")
		if delivered[consumer]++; consumer == "moving" {
			lastPath = r.URL.Path
		}
	}))
	defer sink.Close()
	// Each round has another second secret, extra source and sink URL.
	s := newSite(t, "")
	configure := func(round int) {
		s.write("second.secret", fmt.Sprintln("secret", round))
		s.configure(embeddedNATS + fmt.Sprintf(`sources:
  funds: {sender: 6mm, secrets: %[1]s, secret_files: second.secret, merchant: 16}
  extra%[2]d: {sender: 6mm, secrets: %[1]s, merchant: 16}
consumers:
  steady: {sources: funds, http: {url: "%[3]s/steady"}}
  moving: {sources: funds, http: {url: "%[3]s/moving/%[2]d"}}
  extra%[2]d: {sources: extra%[2]d, http: {url: "%[3]s/extra%[2]d"}}
`, sixMM.Secret, round, sink.URL))
	}
	configure(0)
	server := s.serve()

	var sent atomic.Uint64
	var done atomic.Bool
	var load sync.WaitGroup
	stopLoad := func() { done.Store(true); load.Wait() }
	defer stopLoad()
	for range 16 {
		load.Go(func() {
			for !done.Load() && !t.Failed() {
				assert.Equal(t, "200 RECEIVED", s.sendFunds(order(sent.Add(1))))
			}
		})
	}
	const rounds = 6
	for round := 1; round <= rounds; round++ {
		enough := sent.Load() + 50
		eventually(t, func() error { return differs(sent.Load() > enough || t.Failed(), true) })
		configure(round)
		require.Contains(t, reload(t, server), `"message":"reloaded"`)

		secret := func(round int) standin.SixMM { return standin.SixMM{Secret: fmt.Sprint("secret ", round)} }
		require.Equal(t, "200 RECEIVED", s.sendAs(secret(round), "/webhooks/funds", order(sent.Add(1))))
		require.Equal(t, "401 INVALID_SIGNATURE", s.sendAs(secret(round-1), "/webhooks/funds", order(0)))
		require.Equal(t, "200 RECEIVED", s.sendAs(sixMM, fmt.Sprint("/webhooks/extra", round), order(0)))
		require.Equal(t, "404 NOT_FOUND", s.sendAs(sixMM, fmt.Sprint("/webhooks/extra", round-1), order(0)))
	}
	stopLoad()

	total := float64(sent.Load())
	s.expectMetrics(figures{
		`bridge_requests_total{result="RECEIVED",source="funds"}`: total,
		`bridge_consumer_lag_events{consumer="steady"}`:           0,
		`bridge_consumer_lag_events{consumer="moving"}`:           0,
		`bridge_consumer_attempts_total{consumer="extra6"}`:       1,
		`bridge_consumer_running{consumer="extra5"}`:              0,
	})
	mu.Lock()
	defer mu.Unlock()
	require.EqualValues(t, total, delivered["steady"])
	require.EqualValues(t, total, delivered["moving"], "a replaced consumer neither skips nor repeats")
	require.Equal(t, fmt.Sprint("/moving/", rounds), lastPath)
}

func TestANewSecretDoesNotWaitForAConsumerToStop(t *testing.T) {
	t.Parallel()
	busy := make(chan *http.Request, 1)
	release := make(chan struct{})
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // only then is a hang-up noticed
		busy <- r
		<-release
	}))
	defer sink.Close()
	defer close(release)
	s := newSite(t, embeddedNATS+fundsSource+fmt.Sprintf("consumers: {slow: {sources: funds, http: {url: %q}}}", sink.URL))
	server := s.serve()
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(1)))
	eventually(t, func() error { return differs(len(busy), 1) })

	s.configure(embeddedNATS + strings.Replace(fundsSource, sixMM.Secret, "rotated-secret", 1))
	server.Signal(syscall.SIGHUP)
	eventually(t, func() error { return differs(s.sendFunds(order(1)), "401 INVALID_SIGNATURE") })
	require.NoError(t, (<-busy).Context().Err(), "the consumer's grace is not over")
}

func TestABadFileLeavesTheOldConfigRunning(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	server := s.serve()
	rotated := strings.Replace(fundsSource, sixMM.Secret, "rotated-secret", 1)
	for config, why := range map[string]string{
		rotated + "  broken: [":                                         "bridge.yaml:6",
		rotated + "sorces: {}":                                          "bridge.yaml:6: sorces: unknown key",
		rotated + "data_dir: ${NOT_SET_}":                               "NOT_SET_ is not set",
		rotated + "  b: {sender: 6mm, merchant: 1, secret_files: gone}": "gone: no such file",
		rotated + "consumers: {c: {sources: funds, sql: {postgres: 'postgres://127.0.0.1:port'}}}": "consumers.c: the Postgres URL",
		"": "needs at least one source",
	} {
		s.configure(embeddedNATS + config)
		answer := reload(t, server)
		require.Contains(t, answer, "the old config is still running")
		require.Contains(t, answer, why)
		require.Contains(t, s.sendFunds(order(1)), "200")
	}
	s.expectMetrics(figures{"bridge_config_reload_ok": 0})
	require.NotContains(t, server.Output(), "rotated-secret")

	s.configure(embeddedNATS + rotated)
	reload(t, server)
	require.Equal(t, "401 INVALID_SIGNATURE", s.sendFunds(order(1)))
	s.expectMetrics(figures{"bridge_config_reload_ok": 1})
}

func TestReloadSetsTheLogLevelAndNamesWhatNeedsARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource)
	server := s.serve()
	accepted := func(id uint64) int {
		require.Equal(t, "200 RECEIVED", s.sendFunds(order(id)))
		reload(t, server) // its line follows the request's
		return strings.Count(server.Output(), "request accepted")
	}
	require.Equal(t, 0, accepted(1))

	s.configure(embeddedNATS + fundsSource + "log: {level: debug}\ndata_dir: elsewhere\nstream: {dedup_window: 1h}")
	for range 2 {
		require.Contains(t, reload(t, server), `"need_restart":["data_dir","stream.dedup_window"]`)
	}
	s.expectMetrics(figures{"bridge_config_restart_needed": 1})
	require.Equal(t, 1, accepted(2))

	s.configure(embeddedNATS + fundsSource + "log: {level: error}")
	require.Contains(t, reload(t, server), `"message":"reloaded"`)
	s.expectMetrics(figures{"bridge_config_restart_needed": 0})
	require.Equal(t, 1, accepted(3))
}

func TestReloadKeepsKeysThroughAnOutage(t *testing.T) {
	t.Parallel()
	confirmo, err := standin.NewConfirmo()
	require.NoError(t, err)
	defer confirmo.Close()
	source := func(path string) string {
		return fmt.Sprintf("sources: {plans: {sender: confirmo, path: %s, jwks_url: %q}}", path, confirmo.JWKSURL())
	}
	s := newSite(t, embeddedNATS+source("/old"))
	server := s.serve()
	s.expectMetrics(figures{`bridge_key_fetch_ok{source="plans"}`: 1, `bridge_key_fetch_failures_total{source="plans"}`: 0})

	confirmo.SetDown(true)
	s.configure(embeddedNATS + source("/new"))
	reload(t, server)
	require.Equal(t, "200 RECEIVED", s.sendAs(confirmo, "/new", standin.SubscriptionEvent{}.Body()))
	s.expectMetrics(figures{`bridge_key_fetch_ok{source="plans"}`: 0, `bridge_keys{source="plans"}`: 1})
	require.Positive(t, s.scrape()[`bridge_key_fetch_failures_total{source="plans"}`])
	require.Positive(t, s.scrape()[`bridge_key_fetch_success_timestamp_seconds{source="plans"}`])
}

func TestSIGHUPDuringTheStartIsAppliedAfterIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+"sources: {funds: {sender: 6mm, secret_files: secret, merchant: 16}}")
	// The start waits at a secret file that is a pipe.
	secret := filepath.Join(s.dir, "secret")
	require.NoError(t, syscall.Mkfifo(secret, 0o600))
	process, err := rig.Start(s.command("serve"))
	require.NoError(t, err)
	defer process.Kill()
	pipe, err := os.OpenFile(secret, os.O_WRONLY, 0)
	require.NoError(t, err)

	require.NoError(t, os.Remove(secret))
	s.write("secret", sixMM.Secret)
	process.Signal(syscall.SIGHUP)
	fmt.Fprint(pipe, "an older secret")
	require.NoError(t, pipe.Close())
	_, err = process.WaitLine(t.Context(), `"message":"reloaded"`)
	require.NoError(t, err)
	require.Equal(t, "200 RECEIVED", s.sendFunds(order(1)))
}

package tests

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge"
	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/tests/rig"
)

// figures are values by series, written as in a scrape.
type figures map[string]float64

func (s *site) metricsPage() string {
	s.t.Helper()
	response, err := (&http.Client{Timeout: rig.Patience}).Get("http://" + s.admin + "/metrics")
	require.NoError(s.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	require.Equal(s.t, http.StatusOK, response.StatusCode, string(page))
	return string(page)
}

func (s *site) scrape() figures {
	s.t.Helper()
	all := figures{}
	for line := range strings.Lines(s.metricsPage()) {
		if series, text, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(series, "bridge_") {
			value, err := strconv.ParseFloat(text, 64)
			require.NoError(s.t, err, line)
			all[series] = value
		}
	}
	return all
}

// expectMetrics waits until one scrape has all these values.
func (s *site) expectMetrics(want figures) {
	s.t.Helper()
	eventually(s.t, func() error {
		got := s.scrape()
		for series, value := range want {
			if have, ok := got[series]; !ok || have != value {
				return fmt.Errorf("%s is not %v in %v", series, value, got)
			}
		}
		return nil
	})
}

func TestMetricsCountRequestsAndHoldNoSendersText(t *testing.T) {
	t.Parallel()
	s := newSite(t, embeddedNATS+fundsSource+"stream: {max_bytes: 1MiB}")
	s.serve()
	s.expectMetrics(figures{`bridge_requests_total{result="CONFLICT",source="funds"}`: 0})
	before := len(s.scrape())

	for _, body := range [][]byte{
		order(1), order(1), standin.FundsEvent{OrderID: 2, OrderType: "planted"}.Body(),
		standin.FundsEvent{OrderID: 1, Amount: "9"}.Body(), standin.FundsEvent{Event: "planted"}.Body(),
	} {
		s.sendFunds(body)
	}
	s.sendAs(standin.SixMM{Secret: "planted"}, "/webhooks/funds?planted", order(3))
	s.sendAs(sixMM, "/planted", order(3))
	s.expectMetrics(figures{
		`bridge_requests_total{result="RECEIVED",source="funds"}`:          2,
		`bridge_requests_total{result="DUPLICATE",source="funds"}`:         1,
		`bridge_requests_total{result="CONFLICT",source="funds"}`:          1,
		`bridge_requests_total{result="QUARANTINED",source="funds"}`:       1,
		`bridge_requests_total{result="INVALID_SIGNATURE",source="funds"}`: 1,
		`bridge_requests_total{result="NOT_FOUND",source=""}`:              1,
		`bridge_request_duration_seconds_count{source="funds"}`:            6,
		`bridge_store_events`:        2,
		`bridge_store_limit_bytes`:   1 << 20,
		`bridge_quarantine_requests`: 2,
		`bridge_ready`:               1,
	})
	after := s.scrape()
	require.Greater(t, after["bridge_store_bytes"], float64(2*len(order(1))))
	require.Greater(t, after["bridge_disk_free_bytes"], after["bridge_disk_floor_bytes"])
	require.Positive(t, after[`bridge_request_duration_seconds_sum{source="funds"}`])
	require.Len(t, after, before, "no request makes a series")
	require.NotContains(t, s.metricsPage(), "planted")
}

func TestMetricsCoverAConsumerInAnotherProgram(t *testing.T) {
	t.Parallel()
	confirmo, err := standin.NewConfirmo()
	require.NoError(t, err)
	defer confirmo.Close()
	s := newSite(t, embeddedNATS+fmt.Sprintf("sources: {plans: {sender: confirmo, path: /p, jwks_url: %q}}", confirmo.JWKSURL()))
	s.serve()
	send := func(resource string, sequence int64) {
		require.Equal(t, "200 RECEIVED", s.sendAs(confirmo, "/p", standin.SubscriptionEvent{ResourceID: resource, Sequence: sequence}.Body()))
	}
	store, err := bridge.Connect(t.Context(), filepath.Join(s.dir, "bridge.yaml"))
	require.NoError(t, err)
	defer store.Close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	config := consumers.Config{Name: "own", Sources: []string{"plans"}, Mode: consumers.Latest, Retry: consumers.Retry{Min: time.Hour, Max: time.Hour}}
	go func() {
		ended <- consumers.Run(ctx, store, config, func(_ context.Context, d *consumers.Delivery) error {
			return map[string]error{"failing": errors.New("later"), "dead": consumers.Permanent(errors.New("never"))}[d.ResourceID]
		})
	}()

	for _, sequence := range []int64{5, 3, 2, 1, 5} {
		send("fine", sequence)
	}
	send("dead", 1)
	send("failing", 1)
	send("failing", 2)
	s.expectMetrics(figures{
		`bridge_consumer_running{consumer="own"}`:            1,
		`bridge_consumer_paused{consumer="own"}`:             0,
		`bridge_consumer_attempts_total{consumer="own"}`:     3,
		`bridge_consumer_failures_total{consumer="own"}`:     2,
		`bridge_consumer_stale_drops_total{consumer="own"}`:  3,
		`bridge_consumer_repeat_drops_total{consumer="own"}`: 1,
		`bridge_consumer_dead_letters{consumer="own"}`:       1,
		`bridge_consumer_retrying_events{consumer="own"}`:    1,
		`bridge_consumer_lag_events{consumer="own"}`:         2,
	})
	require.Positive(t, s.scrape()[`bridge_consumer_oldest_waiting_seconds{consumer="own"}`])

	stop()
	require.NoError(t, <-ended)
	s.run("consumers", "pause", "own")
	send("fine", 6)
	s.expectMetrics(figures{
		`bridge_consumer_running{consumer="own"}`:    0,
		`bridge_consumer_paused{consumer="own"}`:     1,
		`bridge_consumer_lag_events{consumer="own"}`: 3,
	})

	rig.Need(t, "promtool")
	lint := exec.Command("promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(s.metricsPage())
	output, err := lint.CombinedOutput()
	require.NoError(t, err, string(output))
}

func TestAScrapeAnswersWhileNATSHangsOrIsDown(t *testing.T) {
	t.Parallel()
	server := startNATS(t, rig.NATSOptions{})
	s := newSite(t, externalNATS(server.URL())+fundsSource)
	s.serve()
	s.expectMetrics(figures{"bridge_ready": 1, `bridge_scrape_ok{part="store"}`: 1, `bridge_scrape_ok{part="consumers"}`: 1})

	node := server.Nodes[0]
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		node.Signal(signal)
		s.expectMetrics(figures{
			"bridge_ready": 0, `bridge_scrape_ok{part="store"}`: 0, `bridge_scrape_ok{part="consumers"}`: 0,
			`bridge_requests_total{result="RECEIVED",source="funds"}`: 0,
		})
	}
	require.NotContains(t, s.scrape(), "bridge_store_events", "unknown is not 0")
}

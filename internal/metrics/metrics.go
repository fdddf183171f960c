// Package metrics serves the bridge's figures to Prometheus. Every label is a
// fixed word or a name that the operator chose, never a sender's text.
package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/bridge/bridge/internal/storage"
	"github.com/bridge/bridge/senders"
)

// patience is how long a scrape waits for NATS. Prometheus gives up after 10 s.
const patience = 3 * time.Second

// Bridge is what a scrape reads. Its functions must be safe for concurrent use.
type Bridge struct {
	Store *storage.Storage
	// Ready returns why an event could not be stored now, or nil.
	Ready func(context.Context) error
	// Sources returns those that are receiving now.
	Sources func() []*senders.Source
	// Expiries returns when each name's certificate ends; zero if it has none yet.
	Expiries func() map[string]time.Time
}

// Metrics is the handler for /metrics.
type Metrics struct {
	http.Handler
	requests                *requests
	reloadOK, restartNeeded prometheus.Gauge
}

// New returns the metrics of a bridge.
func New(bridge Bridge) *Metrics {
	m := &Metrics{
		requests: newRequests(),
		reloadOK: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "bridge_config_reload_ok", Help: "0 if the last reload was refused, else 1.",
		}),
		restartNeeded: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "bridge_config_restart_needed", Help: "1 if the last reload found changes that only a restart applies.",
		}),
	}
	m.reloadOK.Set(1)

	registry := prometheus.NewRegistry()
	registry.MustRegister(
		m.requests.count, m.requests.duration, m.reloadOK, m.restartNeeded,
		// The registry runs these side by side, so their waits do not add up.
		reader(bridge.readReady), reader(bridge.readStore), reader(bridge.readLedger), reader(bridge.readConsumers),
		reader(bridge.readKeys), reader(bridge.readCertificates),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewBuildInfoCollector(),
	)
	// Anyone who reaches the listener may scrape, so scrapes share their work.
	m.Handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{CoalesceGather: true, ErrorHandling: promhttp.ContinueOnError})
	return m
}

// Reloaded records a reload that was applied.
func (m *Metrics) Reloaded(restartNeeded bool) {
	m.reloadOK.Set(1)
	m.restartNeeded.Set(flag(restartNeeded))
}

// ReloadRefused records a reload that left the old config running.
func (m *Metrics) ReloadRefused() { m.reloadOK.Set(0) }

// reader is a collector that reads its figures at each scrape.
type reader func(context.Context, samples)

func (reader) Describe(chan<- *prometheus.Desc) {} // describing would need NATS

func (read reader) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	read(ctx, samples{out: out})
}

// samples takes the figures that have the same labels.
type samples struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s samples) of(label, value string) samples {
	return samples{s.out, prometheus.Labels{label: value}}
}

func (s samples) gauge(name string, value float64, help string) {
	s.add(prometheus.GaugeValue, name, value, help)
}

func (s samples) counter(name string, value uint64, help string) {
	s.add(prometheus.CounterValue, name, float64(value), help)
}

func (s samples) add(kind prometheus.ValueType, name string, value float64, help string) {
	// A bad label loses only its own sample.
	if metric, err := prometheus.NewConstMetric(prometheus.NewDesc(name, help, nil, s.labels), kind, value); err == nil {
		s.out <- metric
	}
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// timestamp returns 0 for the zero time.
func timestamp(t time.Time) float64 { return float64(max(t.Unix(), 0)) }

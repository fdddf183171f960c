package metrics

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bridge/bridge/ingress"
)

// results start at 0 for each source, as Prometheus sees no increase in the
// first sample of a series, and one conflict is worth an alert.
var results = []ingress.Result{
	ingress.Received, ingress.Duplicate, ingress.Quarantined, ingress.Handshake, ingress.Conflict, ingress.WrongScope, ingress.Malformed,
	ingress.InvalidSignature, ingress.StaleTimestamp, ingress.TooLarge, ingress.Busy, ingress.Failed, ingress.NotFound, ingress.MethodNotAllowed,
}

type requests struct {
	count    *prometheus.CounterVec
	duration *prometheus.HistogramVec
	sources  sync.Map // name to *sourceSeries
}

// sourceSeries spares each request the hashing of its labels, and a lock.
type sourceSeries struct {
	count    map[ingress.Result]prometheus.Counter
	duration prometheus.Observer
}

func newRequests() *requests {
	r := &requests{
		count: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "bridge_requests_total", Help: "Requests answered. The source is empty if none has the request's path.",
		}, []string{"source", "result"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "bridge_request_duration_seconds", Help: "Time from a request's headers to its answer, the sync included.",
			Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10},
		}, []string{"source"}),
	}
	r.series("")
	return r
}

func (r *requests) series(source string) *sourceSeries {
	if known, ok := r.sources.Load(source); ok {
		return known.(*sourceSeries)
	}
	series := &sourceSeries{count: map[ingress.Result]prometheus.Counter{}, duration: r.duration.WithLabelValues(source)}
	for _, result := range results {
		series.count[result] = r.count.WithLabelValues(source, string(result))
	}
	r.sources.Store(source, series)
	return series
}

// AddSource starts a source's counts at 0, unless it has some.
func (m *Metrics) AddSource(name string) { m.requests.series(name) }

// Observe counts a request.
func (m *Metrics) Observe(report ingress.Report) {
	series := m.requests.series(report.Source)
	series.duration.Observe(report.Duration.Seconds())
	count, known := series.count[report.Result]
	if !known {
		count = m.requests.count.WithLabelValues(report.Source, string(report.Result))
	}
	count.Inc()
}

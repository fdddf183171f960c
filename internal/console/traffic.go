package console

import (
	"sync"
	"time"

	"github.com/bridge/bridge/ingress"
)

// series is a class of request in the charts.
type series int

const (
	received series = iota
	duplicate
	quarantined
	refused
	seriesCount
)

var seriesNames = [seriesCount]string{"received", "duplicate", "quarantined", "refused"}

// tally counts requests by series.
type tally [seriesCount]uint64

func (t tally) sum() (sum uint64) {
	for _, n := range t {
		sum += n
	}
	return sum
}

// bucketCount is the number of bars in a chart.
const bucketCount = 60

// period is a span of time that the charts can show.
type period struct {
	Name  string
	width time.Duration // of a bucket
}

var periods = [...]period{{"5 min", 5 * time.Second}, {"1 h", time.Minute}, {"24 h", 24 * time.Minute}}

// lastHour is an index of periods.
const lastHour = 1

// bucket returns the number of the bucket that t falls in.
func (p period) bucket(t time.Time) int64 { return t.UnixNano() / int64(p.width) }

// ring holds the latest buckets of one period.
type ring [bucketCount]struct {
	bucket int64
	tally
}

// traffic counts each source's requests in fixed memory.
type traffic struct {
	mu       sync.Mutex
	bySource map[string]*[len(periods)]ring
}

// classify goes by what was kept of a request, whatever the sender was told.
func classify(report ingress.Report) series {
	switch report.Result {
	case ingress.Received:
		return received
	case ingress.Duplicate:
		if report.Reason == "" { // otherwise a conflict that was recorded
			return duplicate
		}
		return quarantined
	case ingress.Quarantined, ingress.Conflict, ingress.WrongScope, ingress.Malformed:
		return quarantined
	default:
		return refused
	}
}

func (t *traffic) count(report ingress.Report) {
	if report.Source == "" || report.Result == ingress.Handshake {
		return
	}
	class := classify(report)
	t.mu.Lock()
	defer t.mu.Unlock()
	rings := t.bySource[report.Source]
	if rings == nil {
		if t.bySource == nil {
			t.bySource = map[string]*[len(periods)]ring{}
		}
		rings = new([len(periods)]ring)
		t.bySource[report.Source] = rings
	}
	for i, p := range periods {
		bucket := p.bucket(report.Arrived)
		slot := &rings[i][bucket%bucketCount]
		if slot.bucket != bucket {
			slot.bucket, slot.tally = bucket, tally{}
		}
		slot.tally[class]++
	}
}

// history returns a source's buckets of a period, ending with that of now.
func (t *traffic) history(source string, period int, now time.Time) (buckets [bucketCount]tally) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if rings := t.bySource[source]; rings != nil {
		buckets = rings[period].upTo(periods[period].bucket(now))
	}
	return buckets
}

func (r *ring) upTo(last int64) (buckets [bucketCount]tally) {
	for _, slot := range r {
		if age := last - slot.bucket; age >= 0 && age < bucketCount {
			buckets[bucketCount-1-age] = slot.tally
		}
	}
	return buckets
}

// refusedLately counts the requests to any source that were refused in the last hour.
func (t *traffic) refusedLately() (count uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, rings := range t.bySource {
		for _, bucket := range rings[lastHour].upTo(periods[lastHour].bucket(time.Now())) {
			count += bucket[refused]
		}
	}
	return count
}

package console

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bridge/bridge/ingress"
	"github.com/bridge/bridge/senders"
)

// Each source has limits of its own, so that a flood at one path, or at none,
// cannot push out what another source refused.
const (
	maxRefusals     = 50
	maxRefusalBytes = 2 << 20
	// maxKeptRequest is the largest request that is kept for the doctor.
	maxKeptRequest = 1 << 20
	maxReason      = 500
	// headerOverhead is about what a header line takes in memory beside its text.
	headerOverhead = 100
)

// refusal is a refused request. It does not change once it is added.
type refusal struct {
	Number  uint64
	Source  string
	Status  int
	Result  ingress.Result
	Reason  string
	Arrived time.Time

	// Read is whether the request was read, and then the rest is set.
	Read                   bool
	Size                   uint64
	UserAgent, ContentType string
	HeaderNames            []string

	// request may hold secrets, so no page shows it. It is nil if it was too large.
	request *senders.Request
	weight  int
}

func newRefusal(report ingress.Report) *refusal {
	reason, _, _ := strings.Cut(report.Reason, "\n") // a panic's stack is for the log
	r := &refusal{
		Source: report.Source, Status: report.Status, Result: report.Result, Arrived: report.Arrived,
		Reason: strings.Clone(reason[:min(len(reason), maxReason)]),
	}
	if report.Request == nil {
		return r
	}
	request, header := *report.Request, report.CopyHeader()
	r.Read, r.Size, r.HeaderNames = true, uint64(len(request.Body)), slices.Sorted(maps.Keys(header))
	r.UserAgent, r.ContentType = header.Get("User-Agent"), header.Get("Content-Type")
	for name, values := range header {
		for _, value := range values {
			r.weight += len(name) + len(value) + headerOverhead
		}
	}
	if len(request.Body) <= maxKeptRequest {
		request.Header, request.Body = header, bytes.Clone(request.Body) // its buffer may be far larger
		r.request, r.weight = &request, r.weight+len(request.Query)+len(request.Body)
	}
	return r
}

// refusals remembers the latest refused requests of each source.
type refusals struct {
	mu       sync.Mutex
	count    uint64
	bySource map[string][]*refusal // oldest first
}

func (l *refusals) add(r *refusal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bySource == nil {
		l.bySource = map[string][]*refusal{}
	}
	l.count++
	r.Number = l.count
	kept := append(l.bySource[r.Source], r)
	first := len(kept) - 1
	for weight := r.weight; first > 0 && len(kept)-first < maxRefusals; first-- {
		if weight += kept[first-1].weight; weight > maxRefusalBytes {
			break
		}
	}
	l.bySource[r.Source] = slices.Delete(kept, 0, first)
}

// list returns all that are remembered, newest first.
func (l *refusals) list() []*refusal {
	l.mu.Lock()
	all := slices.Concat(slices.Collect(maps.Values(l.bySource))...)
	l.mu.Unlock()
	slices.SortFunc(all, func(a, b *refusal) int { return cmp.Compare(b.Number, a.Number) })
	return all
}

// mentioning returns the newest whose bodies mention text.
func (l *refusals) mentioning(text string, limit int) []*refusal {
	found := slices.DeleteFunc(l.list(), func(r *refusal) bool { return r.request == nil || !mentions(r.request.Body, text) })
	return found[:min(len(found), limit)]
}

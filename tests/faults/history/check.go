package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Promise is the number of a promise in docs/guarantees.md.
type Promise int

// The promises.
const (
	// Durable: a 2xx means that the event is on disk.
	Durable Promise = iota + 1
	// Retryable: our own trouble never makes a sender give up.
	Retryable
	// Kept: a verified request is kept once, and a forged one changes nothing.
	Kept
	// Delivered: a consumer gets each event, and again only for a cause.
	Delivered
	// Ordered: a consumer never goes back.
	Ordered
	// Isolated: a failing resource or consumer holds up no other.
	Isolated
	// Accounted: nothing is lost in silence.
	Accounted
)

// Violation is one broken promise.
type Violation struct {
	Promise Promise
	// Rule names the kind of violation, and Detail the case.
	Rule, Detail string
}

// Verdict is what the checker found.
type Verdict struct {
	Violations []Violation
	// Repeats and Stragglers count calls that the promises allow of a sink that
	// is not SQL: those that came again after a success, and those among them
	// that a frozen process made after its resource had moved on.
	Repeats, Stragglers int
	// LongestWait is the longest that a healthy event waited with no fault on and
	// no earlier event left to wait for.
	LongestWait time.Duration
}

// Breaks reports whether the history breaks a promise.
func (v Verdict) Breaks(promise Promise) bool {
	return slices.ContainsFunc(v.Violations, func(found Violation) bool { return found.Promise == promise })
}

// Check holds a history against every promise.
func Check(h *History) Verdict {
	c := &checker{History: h, position: map[string]int{}, copies: map[string][]Stored{}, lost: map[string]bool{}, gone: map[string]bool{}}
	c.quarantined, c.shortReplicas = map[Digest]bool{}, map[string]bool{}
	c.indexEvents()
	for _, body := range h.Quarantine {
		c.quarantined[body] = true
	}
	c.checkAnswers()
	c.checkStore()
	c.checkLosses()
	c.checkOffsets()
	for i := range h.Consumers {
		c.checkConsumer(&h.Consumers[i])
	}
	return c.verdict
}

type checker struct {
	*History
	// events has each id that was ever stored, at its first offset. position is
	// its index there.
	events   []Stored
	position map[string]int
	// lost are the ids that damage took from the stream, and gone those of them
	// that never came back. copies are the later events with a lost id: a repair
	// or a sender may store it again.
	lost, gone map[string]bool
	copies     map[string][]Stored

	quarantined map[Digest]bool
	// shortReplicas are the servers that hold fewer events than the stream.
	shortReplicas map[string]bool
	verdict       Verdict
}

func (c *checker) report(promise Promise, rule, format string, args ...any) {
	c.verdict.Violations = append(c.verdict.Violations, Violation{promise, rule, fmt.Sprintf(format, args...)})
}

func (c *checker) indexEvents() {
	all := slices.Clone(c.Stream)
	for _, damage := range c.Damages {
		for _, e := range damage.Found.Missing {
			all, c.lost[e.ID], c.gone[e.ID] = append(all, e), true, true
		}
	}
	for _, e := range c.Stream {
		delete(c.gone, e.ID)
	}
	slices.SortStableFunc(all, func(a, b Stored) int { return cmp.Compare(a.Offset, b.Offset) })
	for _, e := range all {
		switch first, known := c.stored(e.ID); {
		case !known:
			c.position[e.ID], c.events = len(c.events), append(c.events, e)
		case c.lost[e.ID]:
			c.copies[e.ID] = append(c.copies[e.ID], e)
		default:
			c.report(Kept, "stored twice", "%s is at offsets %d and %d", e.ID, first.Offset, e.Offset)
		}
	}
}

func (c *checker) stored(id string) (e Stored, found bool) {
	i, found := c.position[id]
	if found {
		e = c.events[i]
	}
	return e, found
}

// hadBody reports whether the stream ever held that body under that id.
func (c *checker) hadBody(id string, body Digest) bool {
	first, found := c.stored(id)
	return found && first.Body == body || slices.ContainsFunc(c.copies[id], func(e Stored) bool { return e.Body == body })
}

// hadOtherBody reports whether the stream ever held another body under that id.
func (c *checker) hadOtherBody(id string, body Digest) bool {
	first, found := c.stored(id)
	return found && first.Body != body || slices.ContainsFunc(c.copies[id], func(e Stored) bool { return e.Body != body })
}

// checkAnswers tests that every answer told the sender the truth.
func (c *checker) checkAnswers() {
	received := map[string]bool{}
	for _, d := range c.Deliveries {
		if d.Expired() && !c.Calm.IsZero() && d.Began.After(c.Calm) {
			c.report(Retryable, "no verdict without a fault", "%s got %v", d.ID, d.Answers)
		}
		for _, a := range slices.Compact(slices.Clone(d.Answers)) {
			switch {
			case a.AsksForRetry():
			case d.Kind == Genuine:
				c.checkGenuine(d, a)
			case d.Kind == Unusable && !c.quarantined[d.Body]:
				c.report(Kept, "not quarantined", "%s got %v", d.ID, a)
			case d.Kind == Forged && a.Status != 401:
				c.report(Kept, "forgery not refused", "%s got %v", d.ID, a)
			}
			if a.Result == "RECEIVED" {
				if received[d.ID] && !c.lost[d.ID] {
					c.report(Kept, "received twice", "%s was answered as new a second time", d.ID)
				}
				received[d.ID] = true
			}
		}
	}
}

func (c *checker) checkGenuine(d Delivery, a Answer) {
	_, found := c.stored(d.ID)
	rival := found && !c.hadBody(d.ID, d.Body)
	trueConflict := a.Status == 409 && d.Strict && c.hadOtherBody(d.ID, d.Body)
	switch {
	case a.Accepted() && (!found || rival && a.Result == "RECEIVED"):
		c.report(Durable, "acknowledged and lost", "%s got %v", d.ID, a)
	case a.Accepted() && rival && d.Strict:
		c.report(Kept, "conflict not refused", "%s got %v, and another body is stored", d.ID, a)
	case !a.Accepted() && !trueConflict:
		c.report(Retryable, "refused for good", "%s got %v", d.ID, a)
	case rival && !c.quarantined[d.Body]:
		c.report(Kept, "not quarantined", "%s got %v, and another body is stored", d.ID, a)
	}
}

// checkStore tests that the store holds nothing but what belongs there.
func (c *checker) checkStore() {
	sent, deserved := map[Event]bool{}, map[Digest]bool{}
	for _, d := range c.Deliveries {
		if d.Kind == Genuine {
			sent[d.Event] = true
		}
		if d.Kind == Unusable || d.Kind == Genuine && c.hadOtherBody(d.ID, d.Body) {
			deserved[d.Body] = true
		}
	}
	for _, e := range c.Stream {
		if !sent[e.Event] {
			c.report(Kept, "stored but never sent", "%+v", e)
		}
	}
	for _, body := range c.Quarantine {
		if !deserved[body] {
			c.report(Kept, "quarantined without cause", "the body with digest %x", body)
		}
	}
	for node, replica := range c.Replicas {
		same := 0
		for same < min(len(replica), len(c.Stream)) && replica[same].Same(c.Stream[same]) {
			same++
		}
		if len(replica) < len(c.Stream) {
			c.shortReplicas[node] = true
		}
		if same < max(len(replica), len(c.Stream)) {
			c.report(Durable, "replicas differ", "%s has %d events of %d, and the first %d agree", node, len(replica), len(c.Stream), same)
		}
	}
}

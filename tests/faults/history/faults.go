package history

import (
	"slices"
	"time"
)

// Fault is trouble that the suite caused or measured. Nothing that the product
// says of itself is one, and neither is a clean stop.
type Fault struct {
	Name   string
	Effect Effect
	// Service is the one that it hit, or empty if it hit the store or the machine.
	// For [LosesState] it is the consumer.
	Service  string `json:",omitempty"`
	From, To time.Time
}

// Effect is what a fault may do to a consumer.
type Effect string

const (
	// Delays only keeps events waiting, as a failing sink does.
	Delays Effect = "delays"
	// StopsCommits keeps a process from storing outcomes: it is killed or cut off,
	// or the store is down or full.
	StopsCommits Effect = "stops commits"
	// Freezes stops commits too, and may hold a call back between the check of
	// the lease and the sink.
	Freezes Effect = "freezes"
	// LosesState damages a consumer's stored state, so that it has to be rebuilt.
	LosesState Effect = "loses state"
)

// Run is the life of one process of a service.
type Run struct {
	Process, Service string
	From, To         time.Time
}

const (
	// handlerLease is how long after a commit began its process may run handlers.
	handlerLease = 4 * time.Second
	// answerTime is what a process gets to read a sink's answer.
	answerTime = 500 * time.Millisecond
	// proofCommits is how many commits show that an outcome is synced. The first
	// may have been sealed before it, the second has it, and the third begins only
	// when the second is acknowledged.
	proofCommits = 3
	// progressCommits is how many more commits, at one a second or as the suite
	// samples them, show that the record from which a state is rebuilt has it too.
	progressCommits = 8
)

// exposure is the time in which a fault could have cost a call its outcome: from
// when its process was last known to be committing, until the outcome is known to
// be synced or the process has ended.
type exposure struct {
	service  string
	from, to time.Time
	// synced is whether the process went on committing after the call.
	synced bool
}

func (c *checker) exposureOf(consumer *Consumer, call Call) exposure {
	i := slices.IndexFunc(c.Runs, func(r Run) bool { return r.Process == call.Process })
	if i < 0 {
		return exposure{synced: true}
	}
	x := exposure{service: c.Runs[i].Service, from: c.Runs[i].From, to: c.Runs[i].To}
	commits := consumer.Commits[call.Process]
	if before, _ := slices.BinarySearchFunc(commits, call.At, time.Time.Compare); before >= proofCommits {
		x.from = commits[before-proofCommits]
	}
	if after, _ := slices.BinarySearchFunc(commits, call.Ended.Add(answerTime), time.Time.Compare); after+proofCommits <= len(commits) {
		x.to, x.synced = commits[after+proofCommits-1], true
	}
	return x
}

// disrupted reports whether a fault with one of the effects hit a call's process
// by the given time, and left it unable to record the call: it committed no more,
// or so slowly that its lease may have run out and cancelled the handler.
func (c *checker) disrupted(consumer *Consumer, call Call, by time.Time, effects ...Effect) bool {
	x := c.exposureOf(consumer, call)
	if x.synced && x.to.Sub(x.from) < handlerLease {
		return false
	}
	return slices.ContainsFunc(c.Faults, func(f Fault) bool {
		hits := slices.Contains(effects, f.Effect) && (f.Service == "" || f.Service == x.service)
		return hits && !f.To.Before(x.from) && !f.From.After(x.to) && !f.From.After(by)
	})
}

// forgotten reports whether a consumer's state was lost between two calls, before
// the outcome of the first could be in the record from which it is rebuilt.
func (c *checker) forgotten(consumer *Consumer, earlier, call Call) bool {
	commits := consumer.Commits[earlier.Process]
	after, _ := slices.BinarySearchFunc(commits, earlier.Ended.Add(answerTime), time.Time.Compare)
	return slices.ContainsFunc(c.Faults, func(f Fault) bool {
		lost, _ := slices.BinarySearchFunc(commits, f.From, time.Time.Compare)
		between := f.Effect == LosesState && f.Service == consumer.Name && earlier.At.Before(f.To) && f.From.Before(call.At)
		return between && lost-after < proofCommits+progressCommits
	})
}

// longestCalm returns the longest stretch between two times with no fault on.
// The faults are sorted by their start.
func longestCalm(faults []Fault, from, to time.Time) (longest time.Duration) {
	for _, f := range faults {
		if !f.From.Before(to) {
			break
		}
		longest, from = max(longest, f.From.Sub(from)), later(from, f.To)
	}
	return max(longest, to.Sub(from))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

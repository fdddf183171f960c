// Package history is the record of one run of the fault suite, and the checker
// that holds it against the promises. It does no I/O and shares no code
// with the product, so a fault in the one cannot hide a fault in the other.
package history

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"path"
	"slices"
	"time"
)

// History is what senders, the store, the sinks and the processes were seen to do.
type History struct {
	Deliveries []Delivery
	// Stream is the stored events at the end of the run, in order. Replicas is
	// the same as each node of a cluster has it.
	Stream   []Stored
	Replicas map[string][]Stored
	// Quarantine is the bodies in the quarantine at the end.
	Quarantine []Digest
	Consumers  []Consumer
	Faults     []Fault
	Runs       []Run
	// Damages are the times that the store's files were damaged. Audits are what
	// the bridge reported as lost at other times.
	Damages []Damage
	Audits  []Audit

	// Calm is when the last fault was over. It and Released are zero for a run
	// that stopped early, which is not blamed for what it left undone.
	Calm time.Time
	// Failing are the resources whose every event fails until Released.
	Failing  []string
	Released time.Time
}

// Digest stands for a body.
type Digest uint64

// DigestOf returns the digest of a body.
func DigestOf(body []byte) Digest {
	sum := sha256.Sum256(body)
	return DigestOfSum(sum[:])
}

// DigestOfSum is [DigestOf] for a body of which only the SHA-256 was kept.
func DigestOfSum(sum []byte) Digest {
	var first [8]byte
	copy(first[:], sum)
	return Digest(binary.BigEndian.Uint64(first[:]))
}

// NoSequence is the sequence of an event that has none.
const NoSequence = -1

// Event is an event as a sender meant it, or as it is stored. Ids and resources
// are unique across sources.
type Event struct {
	Source, ID, Type, Resource string
	Sequence                   int64
	Body                       Digest
}

// Stored is an event in the stream.
type Stored struct {
	Event
	Offset uint64
	// RecoveredFrom is the first offset of an event that a repair brought back, or 0.
	RecoveredFrom uint64 `json:",omitempty"`
	At            time.Time
}

// Same reports whether two reads found the same event at the same offset.
func (s Stored) Same(other Stored) bool { return s.Event == other.Event && s.Offset == other.Offset }

// Kind says what a request is.
type Kind string

const (
	// Genuine is a signed event. It may share its id with another body.
	Genuine Kind = "genuine"
	// Unusable is signed, but fit only for the quarantine.
	Unusable Kind = "unusable"
	// Forged has a bad signature.
	Forged Kind = "forged"
)

// Delivery is a sender's attempts to deliver one request.
type Delivery struct {
	Event
	Kind Kind
	// Strict is set for a sender that must hear of a conflict.
	Strict  bool
	Began   time.Time
	Answers []Answer
}

// Answer is what one attempt got. Status is 0 if it got nothing.
type Answer struct {
	Status int
	Result string
}

// String returns the status and the result, such as "200 RECEIVED".
func (a Answer) String() string {
	if a.Status == 0 {
		return "no answer"
	}
	return fmt.Sprint(a.Status, " ", a.Result)
}

// Accepted reports whether the answer is a 2xx.
func (a Answer) Accepted() bool { return a.Status/100 == 2 }

// AsksForRetry reports whether every sender tries again after the answer.
func (a Answer) AsksForRetry() bool {
	return a.Status == 0 || a.Status == 408 || a.Status == 425 || a.Status == 429 || a.Status >= 500
}

// Expired reports whether the sender ran out of attempts without a verdict.
func (d Delivery) Expired() bool {
	return !slices.ContainsFunc(d.Answers, func(a Answer) bool { return !a.AsksForRetry() })
}

// Consumer is a consumer's settings, and the calls that reached its sink.
type Consumer struct {
	Name           string
	Sources, Types []string
	// Latest is the mode: latest if set, or else every.
	Latest      bool
	Concurrency int
	// SQL means that each call is a committed row, which nothing may repeat.
	SQL bool
	// Blocked means that every call hangs until [History.Released].
	Blocked bool
	// Calls are in the order in which they reached the sink.
	Calls []Call
	// Commits are when each process was seen to store the consumer's state, in
	// order. They are a sample, read from the store and not from the process.
	Commits map[string][]time.Time
}

func (c *Consumer) selects(e Event) bool {
	return slices.Contains(c.Sources, e.Source) && (len(c.Types) == 0 || slices.ContainsFunc(c.Types, func(pattern string) bool {
		matches, _ := path.Match(pattern, e.Type)
		return matches
	}))
}

// Outcome is what a sink answered.
type Outcome string

const (
	// Applied is a success.
	Applied Outcome = "applied"
	// Failed asks for a retry.
	Failed Outcome = "failed"
	// Rejected makes a dead letter, which an operator retries later.
	Rejected Outcome = "rejected"
	// Abandoned is a call that hung until its caller gave up.
	Abandoned Outcome = "abandoned"
)

// finishes reports whether the event needs no further attempt.
func (o Outcome) finishes() bool { return o == Applied || o == Rejected }

// Call is one event reaching a sink.
type Call struct {
	ID   string
	Body Digest
	// Offset is 0 where the sink is not told it.
	Offset  uint64 `json:",omitempty"`
	Stale   bool
	Outcome Outcome
	// Process is the run of the program that made the call. A restart is another.
	Process string
	// Ended is just before the sink answered.
	At, Ended time.Time
}

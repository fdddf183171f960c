// Package ordering holds the rules that keep an old event from overwriting a
// newer one. It does no I/O, so the consumer runtime and the SQL inbox apply
// the very same rule to state that each keeps in its own place.
package ordering

import "github.com/bridge/bridge/event"

// Mode says which of a resource's events a consumer is handed.
type Mode string

const (
	// Latest hands over only what is newer than the state that the consumer
	// has. Use it to mirror state, such as a subscription's status.
	Latest Mode = "latest"
	// Every hands over each distinct event and marks a late one as stale. Use
	// it for money, where a payment that arrives late must still count.
	Every Mode = "every"
)

// Verdict is what the rule says about one event.
type Verdict uint8

const (
	// Fresh is an event to hand over.
	Fresh Verdict = iota
	// Late is an event to hand over, marked as stale. Only [Every] gives it.
	Late
	// Stale is an event to drop because a newer one came first. Only [Latest]
	// gives it.
	Stale
	// Repeat is an event to drop because the same change is already applied.
	Repeat
)

// Deliver reports whether the event goes to the handler.
func (v Verdict) Deliver() bool { return v == Fresh || v == Late }

// Judge applies the last-writer-wins rule to an event with the given sequence.
// highest is the highest sequence ever handed over for its resource, whether or
// not the handler succeeded. applied says whether an event of the resource with
// this very sequence has been applied.
//
// Sequences of different kinds cannot be compared, so neither is older.
func Judge(mode Mode, sequence, highest event.Sequence, applied bool) Verdict {
	older := Below(sequence, highest)
	switch {
	case older && mode == Latest:
		return Stale
	case applied && sequence.Kind == event.Counter:
		return Repeat
	case older:
		return Late
	default:
		return Fresh
	}
}

// Below reports whether a is older than b.
func Below(a, b event.Sequence) bool {
	return a.Valid() && a.Kind == b.Kind && a.Value < b.Value
}

// Max returns the newer of the sequence held and the next one seen.
func Max(held, next event.Sequence) event.Sequence {
	if !next.Valid() || Below(next, held) {
		return held
	}
	return next
}

// Highest remembers a resource's highest counter and its highest time, so that
// an event of one kind does not reset the other.
type Highest struct {
	// Last is of the kind that was seen last.
	Last, Other event.Sequence
}

// Of returns the highest sequence of a kind, or none.
func (h Highest) Of(kind event.SequenceKind) event.Sequence {
	switch kind {
	case h.Last.Kind:
		return h.Last
	case h.Other.Kind:
		return h.Other
	}
	return event.Sequence{}
}

// With returns h after one more sequence.
func (h Highest) With(next event.Sequence) Highest {
	if next.Valid() && next.Kind != h.Last.Kind {
		h.Last, h.Other = h.Other, h.Last
	}
	h.Last = Max(h.Last, next)
	return h
}

package event

import "strconv"

// SequenceKind says what a [Sequence] counts.
type SequenceKind uint8

const (
	// Unordered is the kind of an event that has no sequence.
	Unordered SequenceKind = iota
	// Counter rises strictly: two events of a resource with the same value are
	// the same change.
	Counter
	// Clock is a time in Unix microseconds: two events of a resource with the
	// same value are different changes.
	Clock
)

// Sequence is an event's place among the events of its resource. The zero
// value means "none", which differs from a [Counter] of 0.
type Sequence struct {
	Kind  SequenceKind
	Value int64
}

// Valid reports whether the event has a sequence.
func (s Sequence) Valid() bool { return s.Kind != Unordered }

// String returns the value in decimal, or "" if there is none.
func (s Sequence) String() string {
	if !s.Valid() {
		return ""
	}
	return strconv.FormatInt(s.Value, 10)
}

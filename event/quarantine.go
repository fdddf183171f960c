package event

import "time"

// Reason says why a verified request is in quarantine and not in the stream.
type Reason string

const (
	// Conflict is an identity that is already stored with another body.
	Conflict Reason = "conflict"
	// UnknownEvent is a type outside the sender's closed list.
	UnknownEvent Reason = "unknown_event"
	// WrongScope is another merchant or environment than the source's.
	WrongScope Reason = "wrong_scope"
	// Malformed is a body that is unreadable or lacks a usable identity.
	Malformed Reason = "malformed"
)

// Field is one HTTP header line.
type Field struct {
	Name  string
	Value string
}

// Quarantined is a verified request that did not become an event. It holds all
// that is needed to run the checks again.
type Quarantined struct {
	// Offset is the position in the quarantine, from 1; 0 until it is stored.
	Offset uint64
	// Source is the source whose key verified the request.
	Source string
	Reason Reason
	// Detail says in a sentence what was wrong. It holds no secret.
	Detail string
	// ID and Type are the event's, as far as they could be read.
	ID   string
	Type string
	// Original is, for a conflict, the offset of the event that it contradicts.
	Original   uint64
	ReceivedAt time.Time
	// Query and Header are the parts of the request that the sender's checks
	// read. They hold no credential.
	Query  string
	Header []Field
	Body   []byte
}

// Outcome is what the stream did with an event.
type Outcome uint8

const (
	// Stored means that the event is new.
	Stored Outcome = iota + 1
	// Repeated means that its identity is already stored, with the same body.
	Repeated
	// Conflicting means that its identity is already stored, with another body.
	Conflicting
)

// Receipt is the stream's answer to an event, given once it is on disk.
type Receipt struct {
	Outcome Outcome
	// Offset is that of the new event, or of the one that has its identity.
	Offset uint64
}

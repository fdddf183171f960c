package senders

import (
	"time"

	"github.com/bridge/bridge/event"
)

// Header is a request's headers, found without regard to letter case.
// [net/http.Header] satisfies it.
type Header interface {
	Values(name string) []string
}

// Request is a webhook as it arrived, decompressed.
type Request struct {
	Method string
	// Path is optional, and only helps [Source.Diagnose] to guess a signed URL.
	Path string
	// Query is the raw query, without "?".
	Query      string
	Header     Header
	Body       []byte
	ReceivedAt time.Time
}

// Refusal says why nothing of a request is kept.
type Refusal uint8

const (
	// Accepted means that the request is the sender's own.
	Accepted Refusal = iota
	// InvalidSignature is a signature or token that is wrong or missing.
	InvalidSignature
	// StaleTimestamp is a good signature over a time too far from ours.
	StaleTimestamp
	// KeysUnavailable is a signature that matches no cached key, at a moment
	// when the sender's keys cannot be fetched.
	KeysUnavailable
	// TooLarge is a body over the source's limit.
	TooLarge
	// MethodNotAllowed is a request that is neither a POST nor a handshake.
	MethodNotAllowed
)

// Reply is an answer whose form the sender dictates.
type Reply struct {
	Status      int
	ContentType string
	Body        []byte
}

// Verdict is what to do with a request. It has a Refusal, or a Reply, or at
// least one of Events and Quarantine. Its bodies share the request's memory;
// its strings do not.
type Verdict struct {
	// Source is the source concerned, or the endpoint's first if none verified.
	Source  string
	Refusal Refusal
	// Detail says why the request is refused or quarantined. It holds no secret.
	Detail string
	// Reply answers a handshake, of which nothing is kept.
	Reply *Reply
	// Events are to be stored. Those of a batch may be for several sources.
	Events []event.Event
	// Quarantine is to be kept aside. Each record holds the whole request, so a
	// batch has one for each source and reason, however many events failed.
	Quarantine []event.Quarantined
	OnConflict ConflictPolicy
	// RejectWrongScope asks for a 403 if the request is kept for another merchant or mode.
	RejectWrongScope bool
	// Ack, if set, is the answer to give in place of any other 200.
	Ack *Reply
}

// Conflict returns the record of an event whose identity the stream already
// holds, at offset original, with another body.
func (v Verdict) Conflict(e event.Event, original uint64) event.Quarantined {
	return event.Quarantined{
		Source: e.Source, Reason: event.Conflict, Detail: "an event with this id is already stored with another body",
		ID: e.ID, Type: e.Type, Original: original, ReceivedAt: e.ReceivedAt, Body: e.Body,
	}
}

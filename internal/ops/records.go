package ops

import (
	"time"
	"unicode/utf8"

	"github.com/bridge/bridge/event"
)

// Body is a body in JSON: text if it is UTF-8, and base64 otherwise.
type Body struct {
	Text   *string `json:"body,omitempty"`
	Base64 []byte  `json:"body_base64,omitempty"`
}

func newBody(data []byte) Body {
	if !utf8.Valid(data) {
		return Body{Base64: data}
	}
	return Body{Text: new(string(data))}
}

// EventRecord is an event in JSON.
type EventRecord struct {
	Offset        uint64    `json:"offset"`
	Source        string    `json:"source"`
	ID            string    `json:"id"`
	Type          string    `json:"type"`
	ResourceType  string    `json:"resource_type"`
	ResourceID    string    `json:"resource_id"`
	Sequence      *int64    `json:"sequence"`
	Merchant      string    `json:"merchant,omitempty"`
	Environment   string    `json:"environment,omitempty"`
	ReceivedAt    time.Time `json:"received_at"`
	RecoveredFrom uint64    `json:"recovered_from,omitempty"`
	Body
}

// NewEventRecord returns the JSON form of e.
func NewEventRecord(e event.Event) EventRecord {
	record := EventRecord{
		Offset: e.Offset, Source: e.Source, ID: e.ID, Type: e.Type, ResourceType: e.ResourceType, ResourceID: e.ResourceID,
		Merchant: e.Merchant, Environment: e.Environment, ReceivedAt: e.ReceivedAt, RecoveredFrom: e.RecoveredFrom, Body: newBody(e.Body),
	}
	if e.Sequence.Valid() {
		record.Sequence = &e.Sequence.Value
	}
	return record
}

// QuarantineRecord is a quarantined request in JSON.
type QuarantineRecord struct {
	Offset     uint64       `json:"offset"`
	Source     string       `json:"source"`
	Reason     event.Reason `json:"reason"`
	Detail     string       `json:"detail"`
	ID         string       `json:"id"`
	Type       string       `json:"type"`
	Original   uint64       `json:"original_offset,omitempty"`
	ReceivedAt time.Time    `json:"received_at"`
	Body
}

// NewQuarantineRecord returns the JSON form of q.
func NewQuarantineRecord(q event.Quarantined) QuarantineRecord {
	return QuarantineRecord{
		Offset: q.Offset, Source: q.Source, Reason: q.Reason, Detail: q.Detail, ID: q.ID, Type: q.Type,
		Original: q.Original, ReceivedAt: q.ReceivedAt, Body: newBody(q.Body),
	}
}

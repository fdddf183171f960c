// Package event defines the values that every other package of bridge passes
// around: the [Event] itself and the record of a quarantined request.
package event

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"
)

// MaxField is the most bytes that an event's id, type, resource type or
// resource id may have, and MaxScope the most for its merchant or environment.
// Escaped, they all fit in the 64 KiB of headers that NATS allows.
const (
	MaxField = 5 << 10
	MaxScope = 512
)

// Event is one verified webhook.
type Event struct {
	// Source is the name of the configured source whose key verified the event.
	Source string
	// ID is the sender's identity for the event. It is the same on every retry.
	ID string
	// Type is the sender's name for what happened. It may be empty.
	Type string
	// ResourceType and ResourceID name the thing that the event is about. They
	// are empty if the sender names none; see [Event.Resource].
	ResourceType string
	ResourceID   string
	// Sequence orders the events of one resource, if the sender provides one.
	Sequence Sequence
	// Merchant and Environment are as the sender stated them, or empty.
	Merchant    string
	Environment string
	// ReceivedAt is when the request reached the bridge.
	ReceivedAt time.Time
	// Offset is the event's position in the stream, from 1. It is 0 until the
	// event is stored.
	Offset uint64
	// RecoveredFrom is the offset that the event first had, if it was lost there
	// and has been stored again. It is 0 for any other event.
	RecoveredFrom uint64
	// Body is the request body, byte for byte, after any decompression. For a
	// request that carries several events it is this event's part.
	Body []byte
}

// Key returns the idempotency key: 22 URL-safe characters that depend only on
// the source, merchant, environment and id.
func (e Event) Key() string {
	buf := make([]byte, 0, 256)
	for _, part := range [...]string{e.Source, e.Merchant, e.Environment, e.ID} {
		buf = binary.BigEndian.AppendUint32(buf, uint32(len(part)))
		buf = append(buf, part...)
	}
	sum := sha256.Sum256(buf)
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// OriginalOffset returns the offset that orders the event among those of its
// resource: the one that it had before any recovery.
func (e Event) OriginalOffset() uint64 { return cmp.Or(e.RecoveredFrom, e.Offset) }

// Resource is the unit of ordering: its events are handled one at a time.
type Resource struct {
	Source string
	Type   string
	ID     string
}

// ownResource is the resource type of an event that names no resource.
const ownResource = "_event"

// Resource returns the resource that the event belongs to. An event that names
// none is a resource of its own, of type "_event".
func (e Event) Resource() Resource {
	if e.ResourceID == "" {
		return Resource{Source: e.Source, Type: ownResource, ID: e.ID}
	}
	return Resource{Source: e.Source, Type: e.ResourceType, ID: e.ResourceID}
}

// Decode reads the event's JSON body into v.
func (e Event) Decode(v any) error {
	if err := json.Unmarshal(e.Body, v); err != nil {
		return fmt.Errorf("decode event body: %w", err)
	}
	return nil
}

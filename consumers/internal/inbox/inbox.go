// Package inbox is the part of the SQL inbox that no database changes: what is
// recorded for an event, and what those records mean for the next one.
//
// The table bridge_inbox has a row for each event that a consumer applied, and
// one more for each time that an operator had it reapplied. A driver locks the
// resource, reads the event's [History], asks [Admit], and commits the [Record]
// with the handler's writes.
package inbox

import (
	"crypto/sha256"
	"encoding/base64"
	"time"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/ordering"
)

// Record is a row of bridge_inbox. It holds no text from a sender, so its size
// is fixed and any database can index it.
type Record struct {
	Consumer string
	EventKey string
	// Reapply is the operator's order, or "" for the event's own turn.
	Reapply     string
	ResourceKey string
	Sequence    event.Sequence
}

// RecordOf returns the row that says that d took effect.
func RecordOf(d *consumers.Delivery) Record {
	r := Record{Consumer: d.Consumer, EventKey: d.Key(), ResourceKey: ResourceKey(d.Resource()), Sequence: d.Sequence}
	if d.Reapply {
		r.Reapply = d.ReplayID
	}
	return r
}

// ResourceKey returns 22 URL-safe characters that stand for the resource.
func ResourceKey(r event.Resource) string {
	sum := sha256.Sum256([]byte(event.Escape(r.Source) + " " + event.Escape(r.Type) + " " + event.Escape(r.ID)))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// History is what the table says about a record that is not yet written.
type History struct {
	// Recorded says that the event took effect: for a reapply order, under that order.
	Recorded bool
	// SameSequence says that an event of the resource with this sequence took effect.
	SameSequence bool
	// Highest is the resource's highest sequence of the event's kind, if any.
	Highest *int64
}

// Admit returns the delivery to hand to the handler, or nil if the event must
// have no effect. The result is a marked copy if the database knows that d is
// late and the runtime did not, as when a frozen process wakes up.
func Admit(d *consumers.Delivery, h History) *consumers.Delivery {
	var highest event.Sequence
	if h.Highest != nil {
		highest = event.Sequence{Kind: d.Sequence.Kind, Value: *h.Highest}
	}
	if h.Recorded || !d.Reapply && !ordering.Judge(d.Mode, d.Sequence, highest, h.SameSequence).Deliver() {
		return nil
	}
	if d.Stale || !ordering.Below(d.Sequence, highest) {
		return d
	}
	late := *d
	late.Stale = true
	return &late
}

// Busy is the answer while another process holds the lock. The wait costs no
// attempt and takes no worker.
func Busy() error { return consumers.Snooze(250 * time.Millisecond) }

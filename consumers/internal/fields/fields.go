// Package fields lists what the HTTP and exec sinks tell their receivers about a delivery.
package fields

import (
	"strconv"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
)

// Of returns d's fields under their header names. Values are percent-encoded as
// in the stream, and a field that is empty or false is left out.
func Of(d *consumers.Delivery) []event.Field {
	fields := make([]event.Field, 0, 14)
	add := func(name, value string) {
		if value != "" {
			fields = append(fields, event.Field{Name: name, Value: event.Escape(value)})
		}
	}
	flag := func(name string, set bool) {
		if set {
			add(name, "true")
		}
	}
	add("Bridge-Consumer", d.Consumer)
	add("Bridge-Source", d.Source)
	add("Bridge-Id", d.ID)
	add("Bridge-Key", d.Key())
	add("Bridge-Type", d.Type)
	add("Bridge-Resource-Type", d.ResourceType)
	add("Bridge-Resource-Id", d.ResourceID)
	add("Bridge-Sequence", d.Sequence.String())
	add("Bridge-Merchant", d.Merchant)
	add("Bridge-Environment", d.Environment)
	add("Bridge-Attempt", strconv.Itoa(d.Attempt))
	flag("Bridge-Stale", d.Stale)
	flag("Bridge-Replay", d.Replay)
	flag("Bridge-Reapply", d.Reapply)
	return fields
}

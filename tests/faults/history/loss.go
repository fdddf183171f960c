package history

import (
	"maps"
	"slices"
	"time"
)

// Damage is one injury to the store's files, and what came of it.
type Damage struct {
	Name string
	// Part is the consumer or the server whose own files it hit, if any. Certain
	// means that this part cannot be whole.
	Part    string `json:",omitempty"`
	Certain bool   `json:",omitempty"`
	// MostLost is the most events that it may cost.
	MostLost int
	// BackedUp is the last offset in the backup that the repair was given.
	BackedUp uint64
	// Found is the audit after the restart, and Repaired the one after the repair.
	Found, Repaired Audit
}

// Audit sets what the bridge reports as lost beside what a reader misses.
type Audit struct {
	At time.Time
	// Missing are the events that were in the stream before the damage, and are not now.
	Missing []Stored
	// Resent are the ids of those that a sender has stored again. A repair may take
	// them for recovered.
	Resent []string
	// Named are the offsets that `store check` lists, and Parts the consumers and
	// servers. Counted is bridge_store_lost_events.
	Named   []Range
	Parts   []string
	Counted int
}

// Range is the offsets from one to another, both included, and how many events
// the bridge says that they held.
type Range struct {
	From, To uint64
	Count    int
}

func (r Range) holds(e Stored) bool { return r.From <= e.Offset && e.Offset <= r.To }

// Missing returns the events of one read of the stream that a later read has
// neither in their place nor as recovered.
func Missing(before, now []Stored) []Stored {
	held := make(map[Stored]bool, len(now))
	for _, e := range now {
		held[e.identity()] = true
	}
	return slices.DeleteFunc(slices.Clone(before), func(e Stored) bool { return held[e.identity()] })
}

// identity is what a recovery leaves as it was.
func (s Stored) identity() Stored {
	if s.RecoveredFrom != 0 {
		return Stored{Event: s.Event, Offset: s.RecoveredFrom}
	}
	return Stored{Event: s.Event, Offset: s.Offset}
}

// checkLosses tests that the bridge reported exactly what was lost, and that a
// repair brought back all that its backup had. An event that went missing with no
// damage breaks promise 1, which [checker.checkGenuine] reports.
func (c *checker) checkLosses() {
	for _, audit := range c.Audits {
		c.checkAudit("with no damage", audit, slices.Collect(maps.Keys(c.shortReplicas))...)
	}
	for server := range c.shortReplicas {
		if len(c.Audits) > 0 && !slices.Contains(c.Audits[len(c.Audits)-1].Parts, server) {
			c.report(Accounted, "damaged and not named", "the replica on %s, at the end", server)
		}
	}
	for _, d := range c.Damages {
		c.checkAudit("after "+d.Name, d.Found, d.Part)
		c.checkAudit("after the repair of "+d.Name, d.Repaired)
		if d.Certain && !slices.Contains(d.Found.Parts, d.Part) {
			c.report(Accounted, "damaged and not named", "%s, after %s", d.Part, d.Name)
		}
		if len(d.Found.Missing) > d.MostLost {
			c.report(Accounted, "lost more than was damaged", "%s cost %d events, not %d", d.Name, len(d.Found.Missing), d.MostLost)
		}
		for _, e := range d.Repaired.Missing {
			if e.Offset <= d.BackedUp && !slices.Contains(d.Repaired.Resent, e.ID) {
				c.report(Accounted, "not recovered from the backup", "%s, at offset %d, after %s", e.ID, e.Offset, d.Name)
			}
		}
		for _, e := range Missing(d.Found.Missing, d.Repaired.Missing) {
			if c.gone[e.ID] && !c.lostAgain(e, d.Repaired.At) {
				c.report(Accounted, "recovered and lost in silence", "%s, first at offset %d", e.ID, e.Offset)
			}
		}
	}
}

func (c *checker) lostAgain(e Stored, after time.Time) bool {
	return slices.ContainsFunc(c.Damages, func(d Damage) bool {
		return d.Found.At.After(after) && slices.ContainsFunc(d.Repaired.Missing, func(again Stored) bool { return again.ID == e.ID })
	})
}

// checkAudit is given the parts that are known to be damaged.
func (c *checker) checkAudit(when string, a Audit, damaged ...string) {
	when += a.At.Format(", at 15:04:05")
	lost := 0
	for _, e := range a.Missing {
		named := slices.ContainsFunc(a.Named, func(r Range) bool { return r.holds(e) })
		resent := slices.Contains(a.Resent, e.ID)
		if !named && !resent {
			c.report(Accounted, "lost and not named", "%s, at offset %d, %s", e.ID, e.Offset, when)
		}
		if named || !resent {
			lost++
		}
	}
	for _, r := range a.Named {
		if missing := len(slices.DeleteFunc(slices.Clone(a.Missing), func(e Stored) bool { return !r.holds(e) })); r.Count > missing {
			c.report(Accounted, "named but not lost", "%d events at offsets %d to %d, where %d are missing, %s", r.Count, r.From, r.To, missing, when)
		}
	}
	if a.Counted != lost {
		c.report(Accounted, "miscounted", "the metric is %d and %d events are missing, %s", a.Counted, lost, when)
	}
	for _, part := range a.Parts {
		if !slices.Contains(damaged, part) {
			c.report(Accounted, "named but not damaged", "%s, %s", part, when)
		}
	}
}

// checkOffsets tests that no offset stood for two events, in the stream or at a sink.
func (c *checker) checkOffsets() {
	ids := map[uint64]string{}
	note := func(offset uint64, id string) {
		if first, known := ids[offset]; known && first != id {
			c.report(Accounted, "offset given out twice", "%d was %s and %s", offset, first, id)
		}
		ids[offset] = id
	}
	for _, d := range c.Damages {
		for _, e := range d.Found.Missing {
			note(e.Offset, e.ID)
		}
	}
	for _, e := range c.Stream {
		note(e.Offset, e.ID)
	}
	for _, consumer := range c.Consumers {
		for _, call := range consumer.Calls {
			if call.Offset != 0 {
				note(call.Offset, call.ID)
			}
		}
	}
}

package senders

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bridge/bridge/event"
)

// ordersByTime reports whether the time of the change is the sequence of an event
// that has no other. Unasked, it is only for a resource whose state the event is.
func (s *Source) ordersByTime(resource *resourceTemplate) bool {
	unasked := !s.config.OrderBySequence && resource != nil && !resource.container
	return s.program.occurredAt.from != nil && (s.config.OrderByTime || unasked)
}

// readChangeTime takes the first time that can be read, and otherwise gives no sequence.
func (r *reading) readChangeTime(eventType string, tolerance time.Duration) event.Sequence {
	one := r.occurredAt.place
	for i := range r.occurredAt.from {
		one.from = r.occurredAt.from[i : i+1]
		at, valid := parseChangeTime(r.first(one))
		if !valid || at.Unix() <= 0 { // a zero time stands for none
			continue
		}
		// One date far ahead would make all later events of its resource stale.
		if received := r.request.ReceivedAt; at.After(received.Add(tolerance)) {
			at = received
		}
		return event.Sequence{Kind: event.Clock, Value: at.UnixMicro() + r.Rank.of(eventType)}
	}
	return event.Sequence{}
}

// of returns the microseconds to add to an event's time. The rank is thus a part
// of the sequence, and whatever compares sequences obeys it.
func (r Rank) of(eventType string) int64 {
	matches := func(pattern string) bool { return event.Types{pattern}.Match(eventType) }
	if i := slices.IndexFunc(r.First, matches); i >= 0 {
		return int64(i - len(r.First))
	}
	return int64(slices.IndexFunc(r.Last, matches) + 1)
}

var (
	// isoTime has the date, the hour and minute, the rest, and the zone's hours and minutes.
	isoTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d)(:\d\d(?:[.,]\d+)?)? ?(?:[Zz]|UTC|GMT|([+-]\d\d):?(\d\d)?(?: [A-Z]+)?)$`)
	// Zone names other than GMT are ambiguous.
	mailLayouts = []string{"Mon, 2 Jan 2006 15:04:05 -0700", "Mon, 2 Jan 2006 15:04:05 GMT", "Mon, 2 Jan 2006 15:04:05 UTC"}
)

// parseChangeTime reads every spelling that can mean only one time. One without
// a zone is not among them.
func parseChangeTime(text string) (time.Time, bool) {
	text = strings.TrimSpace(text)
	if strings.Trim(text, "0123456789.") == "" {
		return parseUnix(text)
	}
	if at, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return at, true
	}
	if parts := isoTime.FindStringSubmatch(text); parts != nil {
		at, err := time.Parse(time.RFC3339Nano, parts[1]+"T"+parts[2]+cmp.Or(parts[3], ":00")+cmp.Or(parts[4], "+00")+":"+cmp.Or(parts[5], "00"))
		return at, err == nil
	}
	for _, layout := range mailLayouts {
		if at, err := time.Parse(layout, text); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

// parseUnix tells the unit from the size: seconds have up to 11 digits until the
// year 5138, and each finer unit has had more than the one before since 1973.
func parseUnix(text string) (time.Time, bool) {
	whole, fraction, _ := strings.Cut(text, ".")
	whole = strings.TrimLeft(whole, "0")
	seconds := len(whole)
	for seconds > 11 {
		seconds -= 3
	}
	const microDigits = 6
	micros, err := strconv.ParseInt((whole + fraction + "000000")[:seconds+microDigits], 10, 64)
	return time.UnixMicro(micros), err == nil && whole != ""
}

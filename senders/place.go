package senders

import (
	"fmt"
	"strings"
)

// place is a compiled [Place].
type place struct {
	from              []piece
	separator, prefix string
}

// find returns the entries at a place, without their prefix. The slice is valid
// until the next call.
func (r *reading) find(p place) []string {
	r.entries = r.entries[:0]
	for _, from := range p.from {
		if from.origin == fromHeader {
			for _, value := range r.request.Header.Values(from.name) {
				r.entries = p.appendEntries(r.entries, value)
			}
		} else {
			r.entries = p.appendEntries(r.entries, string(r.appendPiece(nil, from)))
		}
		if len(r.entries) > 0 {
			break
		}
	}
	return r.entries
}

func (r *reading) first(p place) string {
	if entries := r.find(p); len(entries) > 0 {
		return entries[0]
	}
	return ""
}

func (p place) appendEntries(entries []string, value string) []string {
	for value != "" {
		entry := value
		if value = ""; p.separator != "" {
			entry, value, _ = strings.Cut(entry, p.separator)
		}
		entry = strings.TrimSpace(entry)
		if n := len(p.prefix); len(entry) > n && strings.EqualFold(entry[:n], p.prefix) {
			entries = append(entries, entry[n:])
		}
	}
	return entries
}

// String names the place, for messages.
func (p place) String() string {
	if p.prefix == "" {
		return p.from[0].written
	}
	return fmt.Sprintf("%s (after %q)", p.from[0].written, p.prefix)
}

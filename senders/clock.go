package senders

import (
	"errors"
	"strconv"
	"time"
)

const (
	seconds      = "seconds"
	milliseconds = "milliseconds"
	rfc3339      = "rfc3339"
)

// clock is a compiled [Time].
type clock struct {
	place
	unit string
}

// parse reads a time. A number is digits alone, so that it cannot take in a
// part of whatever follows it in the signed bytes.
func (c clock) parse(text string) (time.Time, bool) {
	if c.unit == rfc3339 {
		at, err := time.Parse(time.RFC3339Nano, text)
		return at, err == nil
	}
	// Larger numbers are clamped: still absurdly late, but safe to convert.
	const bits = 48
	number, err := strconv.ParseUint(text, 10, bits)
	valid := err == nil || errors.Is(err, strconv.ErrRange)
	if c.unit == milliseconds {
		return time.UnixMilli(int64(number)), valid
	}
	return time.Unix(int64(number), 0), valid
}

func (c clock) format(at time.Time) string {
	switch c.unit {
	case rfc3339:
		return at.UTC().Format(time.RFC3339)
	case milliseconds:
		return strconv.FormatInt(at.UnixMilli(), 10)
	default:
		return strconv.FormatInt(at.Unix(), 10)
	}
}

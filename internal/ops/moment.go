package ops

import (
	"fmt"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"
)

// Moment is a time as an operator types it: an age such as 90m or 7d, RFC 3339,
// or a date with or without a time of day, which is taken as UTC.
type Moment struct{ Time time.Time }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Moment) UnmarshalText(data []byte) error {
	text := strings.TrimSpace(string(data))
	if age, err := str2duration.ParseDuration(text); err == nil && age >= 0 {
		m.Time = time.Now().Add(-age)
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if parsed, err := time.Parse(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1)); err == nil {
			m.Time = parsed
			return nil
		}
	}
	return fmt.Errorf("%q is not a time; write an age like 90m or 7d, a date like 2026-05-29, or 2026-05-29T08:00:00Z", text)
}

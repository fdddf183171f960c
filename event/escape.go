package event

import (
	"net/url"
	"strings"
)

// Escape percent-encodes '%', spaces and every byte outside printable ASCII,
// which makes any text safe as the value of a NATS or HTTP header.
func Escape(s string) string {
	return EscapeFunc(s, func(c byte) bool { return c > ' ' && c <= '~' })
}

// EscapeFunc percent-encodes '%' and every byte that keep rejects.
func EscapeFunc(s string, keep func(byte) bool) string {
	const digits = "0123456789ABCDEF"
	var out strings.Builder
	copied := 0
	for i := range len(s) {
		if c := s[i]; c == '%' || !keep(c) {
			out.WriteString(s[copied:i])
			out.Write([]byte{'%', digits[c>>4], digits[c&15]})
			copied = i + 1
		}
	}
	if copied == 0 {
		return s
	}
	out.WriteString(s[copied:])
	return out.String()
}

// Unescape reverses [Escape] and [EscapeFunc].
func Unescape(s string) (string, error) { return url.PathUnescape(s) }

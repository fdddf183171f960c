package event

import "strings"

// Types selects events by type. In each pattern '*' matches any run of
// characters, dots too. An empty list selects every type.
type Types []string

// Match reports whether any pattern matches the whole of eventType.
func (t Types) Match(eventType string) bool {
	for _, pattern := range t {
		if matchPattern(pattern, eventType) {
			return true
		}
	}
	return len(t) == 0
}

func matchPattern(pattern, text string) bool {
	literal, pattern, starred := strings.Cut(pattern, "*")
	if !starred {
		return literal == text
	}
	text, found := strings.CutPrefix(text, literal)
	for found {
		if literal, pattern, starred = strings.Cut(pattern, "*"); !starred {
			return strings.HasSuffix(text, literal)
		}
		_, text, found = strings.Cut(text, literal)
	}
	return false
}

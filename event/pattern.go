package event

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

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

// foreignSyntax is what regular expressions, globs and brokers' subjects have.
var foreignSyntax = regexp.MustCompile(`^\^|[|{}\\?]|\$$|(^|\.)[>#]$`)

// Validate reports a pattern that is written in another syntax, and so would
// select nothing.
func (t Types) Validate() error {
	for _, pattern := range t {
		switch {
		case pattern == "":
			return errors.New("has an empty pattern; leave types out to select all")
		case strings.HasPrefix(pattern, "!"):
			return fmt.Errorf("%q: a pattern cannot exclude; list the types that you want", pattern)
		case strings.Contains(pattern, ","):
			return fmt.Errorf("%q: give each type as an item of its own, like [a, b]", pattern)
		case foreignSyntax.MatchString(pattern):
			return fmt.Errorf("%q: the only wildcard is *, which matches any run of characters", pattern)
		}
	}
	return nil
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

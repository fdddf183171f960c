package senders

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/bridge/bridge/event"
)

// statesMode reports whether anything in a request can tell a test from a live event.
func (p *program) statesMode() bool { return p.environment != nil || p.testMarks != nil }

// readMode returns the environment that an event is for, in the sender's word, and
// sets the event's own if the sender has such words.
func (d *decision) readMode(ctx context.Context, e *event.Event) string {
	words, word := d.Environment, d.scalar(d.environment)
	switch {
	case slices.ContainsFunc(d.testMarks, d.holds):
		word = cmp.Or(words.Test, "test")
	case word != "":
	case d.statesMode() && (words.ByKey || d.environment == nil):
		word = d.modeOfKey(ctx)
	default:
		word = words.Live
	}
	if d.environment != nil {
		e.Environment = words.name(word)
	}
	return word
}

// modeOfKey is live if any live source has the key that signed the request.
func (d *decision) modeOfKey(ctx context.Context) string {
	hasKey := func(s *Source) bool { return s.Live() && d.authenticateAs(ctx, s).refusal != InvalidSignature }
	if d.signer.Live() || slices.ContainsFunc(d.sources, hasKey) {
		return d.Environment.Live
	}
	return d.signer.environment
}

// takesMode is true for any mode if the sender states none. If it only marks its
// tests, a source's environment is a label, and any but live means test.
func (s *Source) takesMode(word string) bool {
	if p := s.program; p.environment == nil {
		return !p.statesMode() || s.Live() == (word == p.Environment.Live)
	}
	return s.environment == word
}

// Live reports whether the source takes the sender's real events, and not its tests.
func (s *Source) Live() bool { return s.environment == s.program.Environment.Live }

func (s *Source) loadEnvironment() error {
	words, written := s.program.Environment, strings.TrimSpace(s.config.Environment)
	is := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return name != "" && strings.EqualFold(name, written) })
	}
	switch {
	case written == "" || is(words.Live, "live", "production"):
		s.environment = words.Live
	case words.Test == "":
		s.environment = written
	case is(words.Test, "test", "sandbox", "simulated"):
		s.environment = words.Test
	default:
		return configError("environment", "must be %s or %s", words.name(words.Live), words.name(words.Test))
	}
	return nil
}

// name returns the sender's word for a mode, unless that is only a flag.
func (e Environment) name(word string) string {
	switch {
	case word != "true" && word != "false":
		return word
	case word == e.Live:
		return "live"
	default:
		return "test"
	}
}

package senders

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/bridge/bridge/event"
)

// testWords name the test mode of any sender in a config.
var testWords = []string{"test", "sandbox", "simulated"}

// statesMode reports whether anything in a request can tell a test from a live event.
func (p *program) statesMode() bool { return p.environment != nil || p.testMarks != nil }

// readMode returns the environment that an event is for, in the sender's word, and
// sets the event's own if the sender has such words.
func (d *decision) readMode(ctx context.Context, e *event.Event) string {
	words, word := d.Environment, d.scalar(d.environment)
	switch {
	case slices.ContainsFunc(d.testMarks, d.holds):
		word = words.testWord()
	case word != "":
	case d.statesMode() && (words.ByKey || d.environment == nil):
		word = d.modeOfKey(ctx, e.Merchant)
	default:
		word = words.Live
	}
	if d.environment != nil {
		e.Environment = words.name(word)
	}
	return word
}

// modeOfKey returns the mode of the source that has the key which signed the
// request. One that names the merchant comes first, and then a live one.
func (d *decision) modeOfKey(ctx context.Context, merchant string) string {
	for _, wanted := range [...]string{merchant, ""} {
		for _, mode := range [...]string{d.Environment.Live, d.Environment.testWord()} {
			fits := func(s *Source) bool {
				return s.takes(wanted, mode) && (s == d.signer || d.authenticateAs(ctx, s).refusal != InvalidSignature)
			}
			if slices.ContainsFunc(d.sources, fits) {
				return mode
			}
		}
	}
	return d.Environment.Live
}

func (e Environment) testWord() string { return cmp.Or(e.Test, "test") }

// mode returns the sender's word for the source's events. Where the sender has no
// such words, the source's environment is a label, and only a few mean a test.
func (s *Source) mode() string {
	switch words := s.program.Environment; {
	case s.program.environment != nil:
		return s.environment
	case s.environment == words.testWord() || slices.Contains(testWords, strings.ToLower(s.environment)):
		return words.testWord()
	default:
		return words.Live
	}
}

func (s *Source) takesMode(word string) bool { return !s.program.statesMode() || s.mode() == word }

// Live reports whether the source takes the sender's real events, and not its tests.
func (s *Source) Live() bool { return s.mode() == s.program.Environment.Live }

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
	case is(words.Test) || is(testWords...):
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

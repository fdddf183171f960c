package event_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bridge/bridge/event"
)

func TestKeyDependsOnEachPartOfTheIdentityAlone(t *testing.T) {
	keys := map[string]bool{}
	for _, e := range []event.Event{
		{Source: "a", ID: "bc"},
		{Source: "ab", ID: "c"},
		{Source: "a", Merchant: "b", ID: "c"},
		{Source: "a", Environment: "b", ID: "c"},
	} {
		keys[e.Key()] = true
		retry := e
		retry.Body, retry.Type, retry.Offset = []byte("other"), "other", 9
		require.Equal(t, e.Key(), retry.Key())
	}
	require.Len(t, keys, 4)
}

func TestEventWithoutResourceIsItsOwn(t *testing.T) {
	require.Equal(t,
		event.Resource{Source: "s", Type: "_event", ID: "evt_1"},
		event.Event{Source: "s", ID: "evt_1"}.Resource())
}

func TestEscapeRoundTrips(t *testing.T) {
	require.Equal(t, "a%20b%25+%C3%A9%0D%0A", event.Escape("a b%+é\r\n"))
	rapid.Check(t, func(t *rapid.T) {
		text := string(rapid.SliceOf(rapid.Byte()).Draw(t, "text"))
		escaped := event.Escape(text)
		require.Regexp(t, `^[!-~]*$`, escaped)
		back, err := event.Unescape(escaped)
		require.NoError(t, err)
		require.Equal(t, text, back)
	})
}

func TestTypesAgreeWithRegexp(t *testing.T) {
	require.True(t, event.Types(nil).Match("anything"))
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab.*]{0,6}`).Draw(t, "pattern")
		text := rapid.StringMatching(`[ab.]{0,6}`).Draw(t, "text")
		oracle := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		require.Equal(t, oracle.MatchString(text), event.Types{pattern}.Match(text))
	})
}

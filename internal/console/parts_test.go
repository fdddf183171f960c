package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/ingress"
	"github.com/bridge/bridge/senders"
)

func shown(data, query string) (body, string) {
	b := newBody(&request{Request: httptest.NewRequest(http.MethodGet, "/events/1?"+query, nil)}, []byte(data))
	var text strings.Builder
	for _, t := range b.Tokens {
		text.WriteString(t.Text)
	}
	return b, text.String()
}

func TestBodyIsShownAsItCame(t *testing.T) {
	t.Parallel()
	for sent, want := range map[string]string{
		`{"b":1.10E+400,"b":"\u00e9"}`: "{\n  \"b\": 1.10E+400,\n  \"b\": \"\\u00e9\"\n}",
		"a=1&b=2\r\n\x00\u202e":        "a=1&b=2\\r\n\\x00\\u202e",
		"\xff":                         "00000000  ff" + strings.Repeat(" ", 48) + "|.|\n",
	} {
		_, text := shown(sent, "")
		require.Equal(t, want, text)
	}
	for _, huge := range []string{`"` + strings.Repeat("é", maxShown) + `"`, strings.Repeat("x", 2*maxIndented), strings.Repeat("\xff", maxShown)} {
		b, text := shown(huge, "")
		require.True(t, b.Cut)
		require.LessOrEqual(t, len(text), maxShown)
	}
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	_, text := shown(deep, "")
	require.Equal(t, deep, text)
}

func FuzzBodyKeepsEveryCharacter(f *testing.F) {
	f.Add(`{"a":["\"",-1e3,null]} `)
	f.Fuzz(func(t *testing.T, sent string) {
		if _, text := shown(sent, "view=exact"); utf8.ValidString(sent) && len(sent) <= maxShown {
			require.Equal(t, visible(sent), text)
		}
	})
}

func TestDifference(t *testing.T) {
	t.Parallel()
	d, err := newDifference([]byte(`{"a":1}`), []byte(`{"a": 1}`))
	require.NoError(t, err)
	require.Equal(t, difference{SpacingOnly: true, Lines: []token{{"removed", `{"a":1}`}, {"added", `{"a": 1}`}}}, d)

	d, err = newDifference([]byte(strings.Repeat("a\n", 5000)), []byte(strings.Repeat("b\n", 5000)))
	require.NoError(t, err)
	require.True(t, d.Cut)
	require.Len(t, d.Lines, maxDiffLines)
}

func TestRefusalsTakeBoundedMemory(t *testing.T) {
	t.Parallel()
	var list refusals
	add := func(source string, size, count int) {
		for range count {
			list.add(newRefusal(ingress.Report{Source: source, Request: &senders.Request{Body: make([]byte, size)}}))
		}
	}
	add("quiet", 10, 1)
	add("flooded", 10, 10*maxRefusals)
	add("heavy", maxRefusalBytes/4, 20)
	add("huge", maxKeptRequest+1, 1)
	require.Len(t, list.bySource["quiet"], 1)
	require.Len(t, list.bySource["flooded"], maxRefusals)
	require.Len(t, list.bySource["heavy"], 4)
	require.Nil(t, list.list()[0].request)
	require.Equal(t, list.count-1, list.list()[1].Number, "the newest stay")
}

func TestTrafficAgesOut(t *testing.T) {
	t.Parallel()
	var counts traffic
	start, width := time.Unix(1_800_000_000, 0), periods[0].width
	counts.count(ingress.Report{Source: "funds", Status: 200, Result: ingress.Received, Arrived: start})
	counts.count(ingress.Report{Source: "funds", Status: 401, Arrived: start.Add(width)})
	require.Equal(t, [bucketCount]tally{57: {received: 1}, 58: {refused: 1}}, counts.history("funds", 0, start.Add(2*width)))

	later := start.Add(bucketCount * width)
	counts.count(ingress.Report{Source: "funds", Status: 200, Result: ingress.Duplicate, Arrived: later})
	require.Equal(t, [bucketCount]tally{0: {refused: 1}, 59: {duplicate: 1}}, counts.history("funds", 0, later))
	require.Zero(t, counts.history("funds", 0, later.Add(time.Hour)))
}

func TestSessionExpires(t *testing.T) {
	t.Parallel()
	c := New(Options{Token: "a token"})
	for left, want := range map[time.Duration]bool{time.Hour: true, -time.Hour: false} {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.AddCookie(&http.Cookie{Name: c.cookieName("session"), Value: c.session(time.Now().Add(left).Unix())})
		require.Equal(t, want, c.signedIn(r))
	}
}

func BenchmarkObserve(b *testing.B) {
	c, report := New(Options{}), ingress.Report{Source: "funds", Status: 200, Result: ingress.Received, Arrived: time.Now()}
	for b.Loop() {
		c.Observe(report)
	}
}

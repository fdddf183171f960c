package console

import (
	"fmt"
	"html/template"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/bridge/bridge/event"
)

var templateFuncs = template.FuncMap{
	"visible":      visible,
	"number":       number,
	"counted":      counted,
	"size":         humanize.IBytes,
	"words":        words,
	"age":          func(t time.Time) string { return brief(time.Since(t)) },
	"wait":         func(t time.Time) string { return brief(time.Until(t)) },
	"clock":        func(t time.Time) string { return t.UTC().Format(time.DateTime) },
	"instant":      instant,
	"arrivalLink":  arrivalLink,
	"resourceLink": resourceLink,
	"assetVersion": func() string { return assetVersion },
	"styles":       func() template.CSS { return template.CSS(styles) },
}

// hidden reports whether a browser would swallow r or let it reorder the text.
func hidden(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }

// visible spells out hidden characters and stray bytes, as Go would in a string.
func visible(text string) string {
	var shown strings.Builder
	for _, t := range appendText(nil, "", text) {
		shown.WriteString(t.Text)
	}
	return shown.String()
}

// token is a run of text and the CSS class to show it in.
type token struct{ Class, Text string }

// appendText adds text in a class, with an escape for each hidden character.
func appendText(tokens []token, class, text string) []token {
	start := 0
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		if hidden(r) || r == utf8.RuneError && size == 1 {
			escape := strings.Trim(strconv.QuoteToASCII(text[i:i+size]), `"`)
			tokens, start = append(tokens, token{class, text[start:i]}, token{"escape", escape}), i+size
		}
		i += size
	}
	return append(tokens, token{class, text[start:]})
}

func number(n uint64) string { return humanize.Comma(int64(n)) }

// counted returns "1 event" or "2 events".
func counted(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// words turns a constant such as INVALID_SIGNATURE into "invalid signature".
func words(constant any) string {
	return strings.ReplaceAll(strings.ToLower(fmt.Sprint(constant)), "_", " ")
}

// brief returns a duration in the one unit that suits it.
func brief(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", max(d, 0)/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	default:
		return fmt.Sprintf("%d days", d/(24*time.Hour))
	}
}

func instant(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// arrivalLink leads to the events that were received at exactly t.
func arrivalLink(t time.Time) string {
	return "/events?" + url.Values{"since": {instant(t)}, "until": {instant(t.Add(1))}}.Encode()
}

func resourceLink(r event.Resource) string {
	return "/resource?" + url.Values{"source": {r.Source}, "type": {r.Type}, "id": {r.ID}}.Encode()
}

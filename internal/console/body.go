package console

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
)

const (
	// maxShown is how much of a body a page holds. The download has all of it.
	maxShown = 64 << 10
	// maxIndented is the largest body that is indented or compared.
	maxIndented = 1 << 20
	// maxDepth keeps indentation from multiplying a body's size.
	maxDepth = 24
	// maxDiffLines is how much of a difference a page holds.
	maxDiffLines = 1000
)

// body is a sender's body, ready to show.
type body struct {
	Tokens []token
	Size   uint64
	// Indentable is whether there is an indented view, and Indented whether this is it.
	Indentable, Indented bool
	Binary, Cut          bool
	// Path is the page that shows it.
	Path string
}

func newBody(r *request, data []byte) body {
	b := body{Size: uint64(len(data)), Binary: !utf8.Valid(data), Path: r.URL.Path}
	text, indentable := indent(data)
	b.Indentable, b.Indented = indentable, indentable && r.FormValue("view") != "exact"
	switch {
	case b.Binary:
		text = hex.Dump(data[:min(len(data), maxShown)])
	case !b.Indented:
		text = string(data[:min(len(data), maxShown+1)])
	}
	if b.Cut = len(text) > maxShown; b.Cut {
		text = strings.ToValidUTF8(text[:maxShown], "")
	}
	if b.Indentable {
		b.Tokens = colour(text)
	} else {
		b.Tokens = appendText(nil, "", text)
	}
	return b
}

// indent lays JSON out in lines. Only white space between values changes, so
// every digit, escape and key stays as it was sent.
func indent(data []byte) (text string, ok bool) {
	if len(data) > maxIndented || !utf8.Valid(data) || depth(data) > maxDepth {
		return "", false
	}
	var indented bytes.Buffer
	err := json.Indent(&indented, bytes.TrimSpace(data), "", "  ")
	return indented.String(), err == nil
}

// depth returns how deeply JSON nests.
func depth(data []byte) (deepest int) {
	level, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			level++
			deepest = max(deepest, level)
		case c == ']' || c == '}':
			level--
		}
	}
	return deepest
}

var jsonValue = regexp.MustCompile(`"(?:[^"\\]|\\.)*(?:"|$)|[-+.\w]+`)

// colour splits JSON, which may be cut short, into keys, strings and literals.
func colour(text string) (tokens []token) {
	done := 0
	for _, at := range jsonValue.FindAllStringIndex(text, -1) {
		class := "literal"
		if strings.HasPrefix(text[at[1]:], ":") {
			class = "key"
		} else if text[at[0]] == '"' {
			class = "string"
		}
		tokens = appendText(appendText(tokens, "", text[done:at[0]]), class, text[at[0]:at[1]])
		done = at[1]
	}
	return appendText(tokens, "", text[done:])
}

// difference is how a conflicting body departs from the stored one.
type difference struct {
	Lines []token
	// SpacingOnly is set if the bodies are the same once they are indented.
	SpacingOnly bool
	// Cut is set if Lines are not the whole difference.
	Cut bool
}

var lineClasses = map[udiff.OpKind]string{udiff.Delete: "removed", udiff.Insert: "added", udiff.Equal: "same"}

func newDifference(original, other []byte) (d difference, err error) {
	before, ok := indent(original)
	after, otherOK := indent(other)
	if d.SpacingOnly = ok && otherOK && before == after; d.SpacingOnly || !ok || !otherOK {
		d.Cut = max(len(original), len(other)) > maxIndented
		before, after = string(original[:min(len(original), maxIndented)]), string(other[:min(len(other), maxIndented)])
	}
	unified, err := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), 5)
	room := maxShown
	for i, hunk := range unified.Hunks {
		if i > 0 {
			d.Lines = append(d.Lines, token{"gap", "⋯"})
		}
		for _, line := range hunk.Lines {
			if room <= 0 || len(d.Lines) >= maxDiffLines {
				d.Cut = true
				return d, err
			}
			text := strings.TrimSuffix(line.Content, "\n")
			if len(text) > maxShown/4 {
				text, d.Cut = text[:maxShown/4], true
			}
			d.Lines, room = append(d.Lines, token{lineClasses[line.Kind], visible(text)}), room-len(text)
		}
	}
	return d, err
}

// download serves a body so that a browser saves it and never interprets it.
func (c *Console) download(find func(*http.Request) (name string, data []byte, err error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, data, err := find(r)
		if err != nil {
			c.fail(w, r, err)
			return
		}
		extension := "bin"
		if json.Valid(data) {
			extension = "json"
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s-%d.%s"`, name, pathNumber(r, "offset"), extension))
		_, _ = w.Write(data)
	})
}

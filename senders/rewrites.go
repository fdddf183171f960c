package senders

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
)

// maxReformatted bounds the JSON that is written out again in other styles.
// Indenting multiplies a body's size by its depth, so that is bounded too.
const (
	maxReformatted      = 256 << 10
	maxReformattedDepth = 32
)

// rewrite is a way in which a body changes between the sender and us. undo
// returns what the sender may have signed, or nil.
type rewrite struct {
	Diagnosis
	undo func(body []byte) []byte
}

const passBytes = "pass on the bytes exactly as they were sent"

var rewrites = func() []rewrite {
	gained := Diagnosis{Cause: CauseTrailingNewline, Problem: "the body has a trailing newline that was not signed", Fix: passBytes}
	lost := Diagnosis{Cause: CauseTrailingNewline, Problem: "the body has lost the trailing newline that was signed", Fix: passBytes}
	converted := Diagnosis{Cause: CauseBodyRewritten, Problem: "the body's line endings were converted after it was signed", Fix: passBytes}
	list := []rewrite{
		{gained, func(body []byte) []byte { return bytes.TrimRight(body, "\r\n") }},
		{gained, func(body []byte) []byte { return bytes.TrimSuffix(body, []byte("\n")) }},
		{lost, func(body []byte) []byte { return slices.Concat(body, []byte("\n")) }},
		{lost, func(body []byte) []byte { return slices.Concat(body, []byte("\r\n")) }},
		{converted, func(body []byte) []byte { return bytes.ReplaceAll(body, []byte("\r\n"), []byte("\n")) }},
		{converted, func(body []byte) []byte { return bytes.ReplaceAll(body, []byte("\n"), []byte("\r\n")) }},
	}
	for _, style := range jsonStyles {
		list = append(list, rewrite{
			Diagnosis{
				Cause:   CauseBodyRewritten,
				Problem: "the JSON was parsed and re-serialised after it was signed; the signed body was " + style.name,
				Fix:     passBytes,
			},
			func(body []byte) []byte {
				var compact bytes.Buffer
				if len(body) > maxReformatted || json.Compact(&compact, body) != nil {
					return nil
				}
				return style.write(compact.Bytes())
			},
		})
	}
	return list
}()

// jsonStyles are how common libraries write JSON, each from the compact form.
var jsonStyles = []struct {
	name  string
	write func(compact []byte) []byte
}{
	{"compact", func(compact []byte) []byte { return compact }},
	{"indented by two spaces", indent("  ", "")},
	{"indented by two spaces", indent("  ", "\n")},
	{"indented by four spaces", indent("    ", "")},
	{"indented by tabs", indent("\t", "")},
	{"spaced after commas and colons", spaced},
	{"spaced, with Unicode escapes", func(compact []byte) []byte { return spaced(escapeUnicode(compact)) }},
	{"compact, with Unicode escapes", escapeUnicode},
	{"compact, with escaped slashes", func(compact []byte) []byte {
		return bytes.ReplaceAll(escapeUnicode(compact), []byte("/"), []byte(`\/`))
	}},
	{"compact, with HTML escapes", func(compact []byte) []byte {
		var out bytes.Buffer
		json.HTMLEscape(&out, compact)
		return out.Bytes()
	}},
	{"compact, without escapes", func(compact []byte) []byte {
		return jsonToken.ReplaceAllFunc(compact, func(token []byte) []byte {
			if !bytes.Contains(token, []byte(`\`)) {
				return token
			}
			return reencode(token)
		})
	}},
	{"compact, with sorted keys", reencode},
}

var (
	// jsonToken matches a string, or punctuation outside one.
	jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[,:\[\]{}]`)
	notASCII  = regexp.MustCompile(`[^\x00-\x7f]+`)
)

func indent(unit, end string) func([]byte) []byte {
	return func(compact []byte) []byte {
		depth := 0
		for _, token := range jsonToken.FindAll(compact, -1) {
			depth += strings.Count("[{", string(token)) - strings.Count("]}", string(token))
			if depth > maxReformattedDepth {
				return nil
			}
		}
		var out bytes.Buffer
		_ = json.Indent(&out, compact, "", unit) // It is valid.
		return append(out.Bytes(), end...)
	}
}

func spaced(compact []byte) []byte {
	return jsonToken.ReplaceAllFunc(compact, func(token []byte) []byte {
		if token[0] == ',' || token[0] == ':' {
			return []byte{token[0], ' '}
		}
		return token
	})
}

func escapeUnicode(compact []byte) []byte {
	return notASCII.ReplaceAllFunc(compact, func(text []byte) (escaped []byte) {
		for _, unit := range utf16.Encode(bytes.Runes(text)) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
		return escaped
	})
}

// reencode writes valid JSON with its keys sorted and no needless escapes.
func reencode(valid []byte) []byte {
	var value any
	var out bytes.Buffer
	decoder, encoder := json.NewDecoder(bytes.NewReader(valid)), json.NewEncoder(&out)
	decoder.UseNumber()
	encoder.SetEscapeHTML(false)
	if decoder.Decode(&value) != nil || encoder.Encode(value) != nil {
		return nil
	}
	return bytes.TrimSpace(out.Bytes())
}

package senders

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/bridge/bridge/event"
)

// reading is one request as a program's templates see it. The body is parsed
// when a field is first needed, so a forgery costs no more than its signature.
type reading struct {
	*program
	request Request
	url     string // the value of {url}
	// recheck is set for a request from quarantine, which has a proof where its
	// token was.
	recheck bool

	parsed     bool
	unreadable error      // why the body could not be parsed
	fields     url.Values // of a form; nil for JSON
	document   document
	element    document // the current element of a batch
	part       []byte   // the current event's bytes

	// problem is the first value that could not be read exactly, and composite
	// says that an object or array stood where a value was wanted.
	problem   error
	composite bool

	// Buffers that the next request reuses.
	scratch, signed, decoded []byte
	entries                  []string
	signatures               [][]byte
}

var readings = sync.Pool{New: func() any { return new(reading) }}

func (p *program) begin(request Request) *reading {
	r := readings.Get().(*reading)
	r.program, r.request, r.part = p, request, request.Body
	return r
}

// end returns the buffers to the pool, with no reference to the request.
func (r *reading) end() {
	const maxKept = 64 << 10
	if cap(r.scratch)+cap(r.signed)+cap(r.decoded) > maxKept {
		return
	}
	clear(r.document.values)
	clear(r.element.values)
	clear(r.entries[:cap(r.entries)])
	*r = reading{
		document: document{values: r.document.values, exact: r.document.exact},
		element:  document{values: r.element.values, exact: r.element.exact},
		scratch:  r.scratch, signed: r.signed, decoded: r.decoded, entries: r.entries, signatures: r.signatures,
	}
	readings.Put(r)
}

// parse reads the body, once. Its format is told from its own bytes, because
// Content-Type is not signed.
func (r *reading) parse() error {
	if !r.parsed {
		r.parsed, r.unreadable = true, r.parseBody(r.request.Body)
	}
	return r.unreadable
}

func looksLikeJSON(body []byte) bool {
	body = bytes.TrimLeft(body, " \t\r\n")
	return len(body) > 0 && (body[0] == '{' || body[0] == '[')
}

// parseForm takes a semicolon for text, as forms do and net/url does not.
func parseForm(text string) (url.Values, error) {
	return url.ParseQuery(strings.ReplaceAll(text, ";", "%3B"))
}

func (r *reading) parseBody(body []byte) error {
	if !r.json && !r.form {
		return nil
	}
	if r.form && (!r.json || !looksLikeJSON(body)) {
		fields, err := parseForm(string(body))
		if err != nil || !bytes.Contains(body, []byte("=")) {
			return fmt.Errorf("the body is not valid %s", strings.Join(r.Format, " or "))
		}
		inner := fields[r.FormJSON]
		if r.FormJSON == "" || len(inner) != 1 {
			r.fields = fields
			return nil
		}
		body = []byte(inner[0])
	}
	if err := r.document.scan(body, &r.body, r.signsFields); err != nil {
		return err
	}
	if r.Batch != "" && len(r.document.items) == 0 {
		return fmt.Errorf("the body has no events at %s", r.Batch)
	}
	if r.Batch == "" && r.document.values[0][0] != '{' && r.identities[0].id.uses(fromBodyField) {
		return errors.New("the body is not a JSON object")
	}
	return nil
}

// enter makes an element of the batch the current event.
func (r *reading) enter(element []byte) error {
	if err := r.element.scan(element, &r.item, r.signsFields); err != nil {
		return err
	}
	if r.part = r.element.values[r.itemSlot]; r.part == nil {
		return fmt.Errorf("an element of the batch has nothing at %s", r.Batch)
	}
	return nil
}

func (r *reading) note(format string, args ...any) {
	if r.problem == nil {
		r.problem = fmt.Errorf(format, args...)
	}
}

// appendPiece appends a piece's value. An absent value is empty.
func (r *reading) appendPiece(dst []byte, p piece) []byte {
	switch p.origin {
	case fromHeader:
		if values := r.request.Header.Values(p.name); len(values) > 0 {
			return append(dst, strings.TrimSpace(values[0])...)
		}
	case fromQuery:
		query, _ := parseForm(r.request.Query)
		return append(dst, query.Get(p.name)...)
	case fromBodyField:
		if r.parse() == nil {
			return r.appendField(dst, p)
		}
	case fromItemField:
		if p.slot < len(r.element.values) {
			return r.appendJSON(dst, r.element.values[p.slot], p)
		}
	case bodyHash:
		return appendHash(dst, r.request.Body)
	case itemHash:
		return appendHash(dst, r.part)
	case publicURL:
		return append(dst, r.url...)
	case sentAt:
		return append(dst, r.first(r.timestamp.place)...)
	case wholeBody:
		return append(dst, r.request.Body...)
	case literal:
		return append(dst, p.name...)
	}
	return dst
}

func appendHash(dst, data []byte) []byte {
	sum := sha256.Sum256(data)
	return hex.AppendEncode(dst, sum[:])
}

func (r *reading) appendField(dst []byte, p piece) []byte {
	if r.fields == nil {
		return r.appendJSON(dst, r.document.values[p.slot], p)
	}
	if len(r.fields[p.name]) > 1 {
		r.note("the form repeats %s", p.name)
	}
	return append(dst, r.fields.Get(p.name)...)
}

// appendJSON appends a string's text, or a number or boolean as it is written.
func (r *reading) appendJSON(dst, value []byte, p piece) []byte {
	switch {
	case len(value) == 0 || value[0] == 'n':
		return dst
	case p.hashed:
		return appendHash(dst, value)
	case value[0] == '{' || value[0] == '[':
		r.composite = true
		return dst
	case value[0] != '"':
		return append(dst, value...)
	}
	text, exact := unquote(value)
	if !exact {
		r.note("%s is not valid Unicode", p.written)
	}
	return append(dst, text...)
}

// appendForm appends each name and value of a form, sorted.
func appendForm(dst []byte, fields url.Values) []byte {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		for _, value := range slices.Compact(slices.Sorted(slices.Values(fields[name]))) {
			dst = append(append(dst, name...), value...)
		}
	}
	return dst
}

// text returns the first alternative whose placeholders all have a value, or "".
func (r *reading) text(t template) string { return r.join(t, "") }

// join is text with the given separators percent-encoded in each value, so that
// different values never give the same result. A blank value is then none.
func (r *reading) join(t template, separators string) string {
alternatives:
	for _, pieces := range t {
		r.scratch = r.scratch[:0]
		for _, p := range pieces {
			start := len(r.scratch)
			r.scratch = r.appendPiece(r.scratch, p)
			value, composed := r.scratch[start:], separators != "" && p.origin != literal
			if !p.optional && (len(value) == 0 || composed && len(bytes.TrimSpace(value)) == 0) {
				continue alternatives
			}
			if composed && bytes.ContainsAny(value, separators+"%") {
				r.scratch = append(r.scratch[:start], event.EscapeFunc(string(value), func(c byte) bool {
					return strings.IndexByte(separators, c) < 0
				})...)
			}
		}
		return string(r.scratch)
	}
	return ""
}

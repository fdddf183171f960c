package senders

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxDepth = 1000
	maxBatch = 50_000
	// maxStrictKeys bounds the memory for a body that is read before it is verified.
	maxStrictKeys = 50_000
)

// field is a node in the tree of JSON paths that a description reads.
type field struct {
	key      string
	slot     int // where a scan leaves the value
	children []*field
	batch    bool // the elements of this array are the events
}

// fieldTree is the paths that are read from one document.
type fieldTree struct {
	root  field
	count int // of fields below the root
}

// add returns the field at a path, creating it if need be.
func (t *fieldTree) add(path []string) *field {
	at := &t.root
next:
	for _, key := range path {
		for _, child := range at.children {
			if child.key == key {
				at = child
				continue next
			}
		}
		t.count++
		at.children = append(at.children, &field{key: key, slot: t.count})
		at = at.children[len(at.children)-1]
	}
	return at
}

// document is the result of one pass over JSON that checks its syntax and
// depth and notes where the wanted values are.
type document struct {
	data []byte
	// strict is for bodies that a forger can edit around the signed fields. It
	// refuses any repeated key, and a wanted key in another letter case.
	strict bool
	values [][]byte // by slot, as written; nil if absent
	exact  []bool   // by slot: the key was in the wanted letter case
	items  [][]byte // the elements of the batch
	keys   int      // seen so far, if strict
	err    error
}

// failed is the offset that a scan returns once it has set the error.
const failed = -1

func (d *document) scan(data []byte, tree *fieldTree, strict bool) error {
	d.data, d.strict, d.keys, d.err, d.items = data, strict, 0, nil, d.items[:0]
	d.values = append(d.values[:0], make([][]byte, tree.count+1)...)
	d.exact = append(d.exact[:0], make([]bool, tree.count+1)...)
	if end := d.value(d.space(0), 1, &tree.root); end != failed && d.space(end) != len(data) {
		d.syntax(end)
	}
	return d.err
}

func (d *document) fail(err error) int {
	d.err = err
	return failed
}

func (d *document) syntax(at int) int {
	return d.fail(fmt.Errorf("the body is not valid JSON (at byte %d)", at))
}

// at returns the byte at offset i, or 0 past the end.
func (d *document) at(i int) byte {
	if uint(i) < uint(len(d.data)) {
		return d.data[i]
	}
	return 0
}

func (d *document) space(i int) int {
	for c := d.at(i); c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t'); c = d.at(i) {
		i++
	}
	return i
}

// value scans the value at start and returns its end. f is nil if nothing in
// the value is wanted.
func (d *document) value(start, depth int, f *field) (end int) {
	switch c := d.at(start); {
	case c == '"':
		end = d.text(start)
	case (c == '{' || c == '[') && depth > maxDepth:
		end = d.fail(fmt.Errorf("the body is nested deeper than %d", maxDepth))
	case c == '{':
		end = d.object(start, depth, f)
	case c == '[':
		end = d.array(start, depth, f)
	case c == 't':
		end = d.word(start, "true")
	case c == 'f':
		end = d.word(start, "false")
	case c == 'n':
		end = d.word(start, "null")
	default:
		end = d.number(start)
	}
	if f != nil && end != failed {
		d.values[f.slot] = d.data[start:end]
	}
	return end
}

func (d *document) object(i, depth int, f *field) int {
	if i = d.space(i + 1); d.at(i) == '}' {
		return i + 1
	}
	var seen map[string]bool
	if d.strict {
		seen = map[string]bool{}
	}
	for {
		if d.at(i) != '"' {
			return d.syntax(i)
		}
		end := d.text(i)
		if end == failed {
			return failed
		}
		var child *field
		if f != nil || d.strict {
			if child = d.member(f, d.data[i:end], seen); d.err != nil {
				return failed
			}
		}
		if i = d.space(end); d.at(i) != ':' {
			return d.syntax(i)
		}
		if i = d.value(d.space(i+1), depth+1, child); i == failed {
			return failed
		}
		if i = d.space(i); d.at(i) == '}' {
			return i + 1
		} else if d.at(i) != ',' {
			return d.syntax(i)
		}
		i = d.space(i + 1)
	}
}

// member returns the wanted child of f that a key names, if any. Parsers
// disagree on which of two equal keys wins, so a wanted key may appear only
// once. Another letter case counts only for want of the exact one, as some
// senders put a merchant's own fields beside theirs.
func (d *document) member(f *field, quoted []byte, seen map[string]bool) *field {
	key, _ := unquote(quoted)
	if d.strict {
		if seen[string(key)] {
			d.fail(errors.New("the body repeats a JSON key"))
		}
		if d.keys++; d.keys > maxStrictKeys {
			d.fail(fmt.Errorf("the body has more than %d JSON keys", maxStrictKeys))
		}
		seen[string(key)] = true
	}
	if f == nil {
		return nil
	}
	for _, child := range f.children {
		if !bytes.EqualFold(key, []byte(child.key)) {
			continue
		}
		exact := string(key) == child.key
		switch {
		case exact && d.exact[child.slot], !exact && d.strict:
			d.fail(fmt.Errorf("the body has the key %q twice, or in another letter case", child.key))
		case d.values[child.slot] == nil:
		case exact:
			d.forget(child)
		default:
			return nil
		}
		d.exact[child.slot] = exact
		return child
	}
	return nil
}

// forget drops what was found at and below a field.
func (d *document) forget(f *field) {
	d.values[f.slot], d.exact[f.slot] = nil, false
	for _, child := range f.children {
		d.forget(child)
	}
}

func (d *document) array(i, depth int, f *field) int {
	if i = d.space(i + 1); d.at(i) == ']' {
		return i + 1
	}
	for index := 0; ; index++ {
		end := d.value(i, depth+1, f.element(index))
		if end == failed {
			return failed
		}
		if f != nil && f.batch {
			if index == maxBatch {
				return d.fail(fmt.Errorf("the batch has more than %d events", maxBatch))
			}
			d.items = append(d.items, d.data[i:end])
		}
		if i = d.space(end); d.at(i) == ']' {
			return i + 1
		} else if d.at(i) != ',' {
			return d.syntax(i)
		}
		i = d.space(i + 1)
	}
}

func (f *field) element(index int) *field {
	if f != nil {
		for _, child := range f.children {
			if child.key == strconv.Itoa(index) {
				return child
			}
		}
	}
	return nil
}

// text scans the string whose opening quote is at i.
func (d *document) text(i int) int {
	for i++; ; {
		i = skipPlain(d.data, i)
		switch c, escaped := d.at(i), d.at(i+1); {
		case c == '"':
			return i + 1
		case c >= ' ' && c != '\\':
			i++
		case c == '\\' && strings.IndexByte(`"\/bfnrt`, escaped) >= 0:
			i += 2
		case c == '\\' && escaped == 'u' && i+6 <= len(d.data) && isHex(d.data[i+2:i+6]):
			i += 6
		default:
			return d.syntax(i)
		}
	}
}

// skipPlain advances eight bytes at a time, to a quote, a backslash, a control
// character or the last few bytes.
func skipPlain(data []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(data); i += 8 {
		word := binary.LittleEndian.Uint64(data[i:])
		special := ((word ^ ones*'"' - ones) | (word ^ ones*'\\' - ones) | (word - ones*' ')) &^ word & highs
		if special != 0 {
			return i + bits.TrailingZeros64(special)/8
		}
	}
	return i
}

func isHex(digits []byte) bool {
	return len(bytes.TrimLeft(digits, "0123456789abcdefABCDEF")) == 0
}

func (d *document) word(i int, word string) int {
	if !bytes.HasPrefix(d.data[i:], []byte(word)) {
		return d.syntax(i)
	}
	return i + len(word)
}

func (d *document) number(i int) int {
	if d.at(i) == '-' {
		i++
	}
	if d.at(i) == '0' {
		i++
	} else {
		i = d.digits(i)
	}
	if d.at(i) == '.' {
		i = d.digits(i + 1)
	}
	if d.at(i)|0x20 == 'e' {
		if i++; d.at(i) == '+' || d.at(i) == '-' {
			i++
		}
		i = d.digits(i)
	}
	return i
}

func (d *document) digits(start int) int {
	i := start
	for d.at(i)-'0' < 10 {
		i++
	}
	if i == start {
		return d.syntax(i)
	}
	return i
}

// unquote decodes a valid JSON string. It is not exact if decoding may have
// replaced a broken character, which could make two ids one.
func unquote(quoted []byte) (text []byte, exact bool) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], true
	}
	var decoded string
	err := json.Unmarshal(quoted, &decoded)
	written := bytes.Count(quoted, []byte(string(utf8.RuneError))) + bytes.Count(bytes.ToLower(quoted), []byte(`\ufffd`))
	return []byte(decoded), err == nil && strings.Count(decoded, string(utf8.RuneError)) <= written
}

package senders

import (
	"errors"
	"fmt"
	"net/textproto"
	"regexp"
	"slices"
	"strings"
)

// origin is where a piece of a template gets its value.
type origin uint8

const (
	literal origin = iota
	fromHeader
	fromQuery
	fromBodyField
	fromItemField
	wholeBody
	bodyHash
	itemHash
	sortedForm
	publicURL
	sentAt
)

var (
	namedOrigins = map[string]origin{"header": fromHeader, "query": fromQuery, "body": fromBodyField, "item": fromItemField}
	bareOrigins  = map[string]origin{
		"body": wholeBody, "body_sha256": bodyHash, "item_sha256": itemHash,
		"form": sortedForm, "url": publicURL, "timestamp": sentAt,
	}
)

// piece is literal text or a placeholder.
type piece struct {
	origin   origin
	name     string // the text, header, parameter or path
	slot     int    // of a JSON field
	hashed   bool   // the value is the hash of the JSON field as it is written
	optional bool   // an absent value is empty text
	written  string // the placeholder without braces, for messages
}

// template is a compiled [Template]: alternatives, each a run of pieces.
type template [][]piece

// placeholders returns those of every alternative.
func (t template) placeholders() []piece {
	return slices.DeleteFunc(slices.Concat(t...), func(p piece) bool { return p.origin == literal })
}

func (t template) uses(origins ...origin) bool { return anyFrom(t.placeholders(), origins...) }

func anyFrom(pieces []piece, origins ...origin) bool {
	return slices.ContainsFunc(pieces, func(p piece) bool { return slices.Contains(origins, p.origin) })
}

func (p piece) same(other piece) bool { return p.origin == other.origin && p.name == other.name }

// String names the placeholders, for messages.
func (t template) String() string { return strings.Join(t.names(), ", ") }

func (t template) names() []string {
	var names []string
	for _, p := range t.placeholders() {
		if !slices.Contains(names, p.written) {
			names = append(names, p.written)
		}
	}
	return names
}

var templateToken = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}|[^{}]+|.`)

func parseTemplate(text string) ([]piece, error) {
	if kind, _, dotted := strings.Cut(text, "."); dotted && namedOrigins[kind] != literal && !strings.Contains(text, "{") {
		return nil, fmt.Errorf("%s would be constant text; write %q", text, "{"+text+"}")
	}
	var pieces []piece
	for _, token := range templateToken.FindAllString(text, -1) {
		switch {
		case token == "{{" || token == "}}":
			pieces = append(pieces, piece{name: token[:1]})
		case token == "{" || token == "}":
			return nil, errors.New("a brace has no partner; write {{ or }} for the character itself")
		case token[0] != '{':
			pieces = append(pieces, piece{name: token})
		default:
			placeholder, err := parsePlaceholder(token[1 : len(token)-1])
			if err != nil {
				return nil, err
			}
			pieces = append(pieces, placeholder)
		}
	}
	return pieces, nil
}

func parsePlaceholder(text string) (piece, error) {
	var p piece
	p.written, p.optional = strings.CutSuffix(strings.TrimSpace(text), "?")
	p.origin = bareOrigins[p.written]
	if kind, name, _ := strings.Cut(p.written, "."); name != "" {
		p.origin, p.name = namedOrigins[kind], name
		if bareOrigins[kind] == bodyHash {
			p.origin, p.hashed = fromBodyField, true
		}
	}
	switch p.origin {
	case literal:
		return p, fmt.Errorf("{%s} is not a placeholder; use {body.FIELD}, {item.FIELD}, {header.NAME}, {query.NAME}, "+
			"{body}, {timestamp}, {url}, {form}, {body_sha256} or {item_sha256}", text)
	case fromHeader:
		p.name = textproto.CanonicalMIMEHeaderKey(p.name)
	}
	return p, nil
}

var pathKey = regexp.MustCompile(`(\\\.|[^.])+`)

// splitPath splits a path at its dots; `\.` is a dot within a key.
func splitPath(path string) []string {
	keys := pathKey.FindAllString(path, -1)
	for i, key := range keys {
		keys[i] = strings.ReplaceAll(key, `\.`, ".")
	}
	return keys
}

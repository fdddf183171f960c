package senders

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/bridge/bridge/event"
)

// program is a description, checked and compiled.
type program struct {
	Description

	body, item fieldTree
	itemPath   []string // from an element of the batch to the event
	itemSlot   int
	read       []piece // every placeholder

	json, form bool // the formats that a body may have
	// signsFields is set if some signature covers fields and not bytes, and
	// signsItems if each event of a batch has its own.
	signsFields, signsItems bool

	schemes               []*scheme
	timestamp, occurredAt clock
	handshakes            []handshake
	merchant, environment template
	testMarks             []condition
	eventType             template
	identities            []identity // the cases, then the default
}

// compiler keeps the first error, so that each step need not return one.
type compiler struct {
	*program
	err error
}

func senderError(key, format string, args ...any) error {
	return &ConfigError{Field: "sender." + key, Problem: fmt.Sprintf(format, args...)}
}

func (c *compiler) check(ok bool, key, format string, args ...any) {
	if !ok && c.err == nil {
		c.err = senderError(key, format, args...)
	}
}

func oneOf[T ~string](c *compiler, key string, value T, allowed ...T) {
	c.check(slices.Contains(allowed, value), key, "%q is not one of %s", value,
		strings.ReplaceAll(strings.Trim(fmt.Sprint(allowed), "[]"), " ", ", "))
}

// lower lets a keyword be written in any letter case.
func lower[T ~string](word T) T { return T(strings.ToLower(string(word))) }

func compile(d Description) (*program, error) {
	d, err := d.Resolve()
	if err != nil {
		return nil, err
	}
	d.OnConflict, d.Format = lower(d.OnConflict), slices.Clone(d.Format)
	for i, format := range d.Format {
		d.Format[i] = lower(format)
	}
	c := &compiler{program: &program{Description: d}}
	c.compileBody()
	c.timestamp, c.occurredAt = c.clock("timestamp", d.Timestamp), c.clock("occurred_at", d.OccurredAt)
	c.compileSignatures()
	for i, h := range d.Handshake {
		c.handshakes = append(c.handshakes, c.handshake(indexed("handshake", i, len(d.Handshake)), h))
	}
	c.merchant = c.value("merchant.from", d.Merchant.From)
	c.check(!d.Merchant.Required || c.merchant != nil, "merchant", "say with from where the merchant is")
	c.environment = c.value("environment.from", d.Environment.From)
	c.check(c.environment == nil || d.Environment.Live != "", "environment", "say with live which value means production")
	for _, text := range slices.Sorted(maps.Keys(d.Environment.TestWhen)) {
		c.testMarks = append(c.testMarks, c.condition("environment.test_when", text, d.Environment.TestWhen[text]))
	}
	c.eventType = c.value("type", d.Type)
	c.check(len(d.KnownTypes)+len(d.Cases) == 0 || c.eventType != nil, "type", "known_types and cases need a type")
	fallback := c.identity("", d.Identity, nil)
	for i, exception := range d.Cases {
		key := fmt.Sprintf("cases.%d.", i)
		c.check(len(exception.Types) > 0, key+"types", "list the types that the case is for")
		c.identities = append(c.identities, c.identity(key, override(d.Identity, exception.Identity), event.Types(exception.Types)))
	}
	c.identities = append(c.identities, fallback)
	ranked := event.Types(slices.Concat(d.Rank.First, d.Rank.Last))
	c.check(ranked.Validate() == nil, "rank", "%v", ranked.Validate())
	c.check(len(ranked) == 0 || d.OccurredAt.From != nil, "rank", "it orders events that have the same time; set occurred_at")
	oneOf(c, "on_conflict", cmp.Or(d.OnConflict, Record), Record, Reject, Ignore)
	for _, status := range d.Retries.Statuses {
		c.check(retryStatus.MatchString(status), "retries.statuses", "%q is not a status, a class such as 5xx, all or none", status)
	}
	return c.program, c.err
}

var retryStatus = regexp.MustCompile(`^([3-5](\d\d|xx)|all|none)$`)

// indexed returns the key of an element of a [List].
func indexed(key string, i, length int) string {
	if length == 1 {
		return key
	}
	return fmt.Sprintf("%s.%d", key, i)
}

func (c *compiler) compileBody() {
	for _, format := range c.Format {
		oneOf(c, "format", format, "json", "form", "raw")
		c.check(format != "raw" || len(c.Format) == 1, "format", "raw accepts every body, so it stands alone")
	}
	c.json, c.form = len(c.Format) == 0 || slices.Contains(c.Format, "json"), slices.Contains(c.Format, "form")
	c.check(c.FormJSON == "" || c.form, "form_json", "add form to format")
	if c.Batch == "" {
		return
	}
	path := splitPath(c.Batch)
	star := slices.Index(path, "*")
	valid := star > 0 && path[0] == "body" && !slices.Contains(path[star+1:], "*")
	c.check(valid, "batch", "write the path to the events with one *, such as body.* or body.events.*")
	c.check(c.json && !c.form, "batch", "only a JSON body can be a batch")
	if valid {
		c.body.add(path[1:star]).batch = true
		c.itemPath = path[star+1:]
		c.itemSlot = c.item.add(c.itemPath).slot
	}
}

func (c *compiler) template(key string, texts Template) template {
	var t template
	for _, text := range texts {
		pieces, err := parseTemplate(text)
		c.check(err == nil, key, "%v", err)
		for i, p := range pieces {
			switch p.origin {
			case fromBodyField:
				c.check(c.json || c.form, key, "a raw body has no fields")
				c.check(!p.hashed || !c.form, key, "only a field of a JSON body has a hash")
				pieces[i].slot = c.body.add(splitPath(p.name)).slot
			case fromItemField:
				pieces[i].slot = c.item.add(slices.Concat(c.itemPath, splitPath(p.name))).slot
			}
		}
		c.check(c.Batch != "" || !anyFrom(pieces, fromItemField, itemHash), key, "item is one event of a batch; set batch, or use body")
		t = append(t, pieces)
	}
	c.read = append(c.read, t.placeholders()...)
	return t
}

// value compiles a template for anything but signed bytes.
func (c *compiler) value(key string, texts Template) template {
	t := c.template(key, texts)
	c.check(!t.uses(wholeBody, sortedForm, publicURL, sentAt), key, "{body}, {form}, {url} and {timestamp} belong in signs")
	return t
}

func (c *compiler) place(key string, p Place) place {
	from := c.value(key+".from", p.From)
	for _, pieces := range from {
		c.check(len(pieces) == 1 && anyFrom(pieces, fromHeader, fromQuery, fromBodyField, fromItemField),
			key+".from", `write one placeholder, such as "{header.X-Signature}"`)
	}
	return place{from: from.placeholders(), separator: p.Separator, prefix: *cmp.Or(p.Prefix, new(string))}
}

func (c *compiler) clock(key string, t Time) clock {
	unit := cmp.Or(lower(t.Unit), seconds)
	oneOf(c, key+".unit", unit, seconds, milliseconds, rfc3339)
	c.check(t.Unit == "" || t.From != nil, key, "say with from where the time is")
	return clock{c.place(key, t.Place), unit}
}

func (c *compiler) handshake(key string, d Handshake) handshake {
	h := handshake{
		method: strings.ToUpper(cmp.Or(d.Method, http.MethodPost)), unsigned: d.Unsigned,
		token: c.value(key+".token", d.Token), reply: c.value(key+".reply", d.Reply),
	}
	oneOf(c, key+".method", h.method, http.MethodPost, http.MethodGet)
	c.check(len(d.When) > 0, key, "say with when how the handshake differs from an event")
	c.check((h.method == http.MethodGet) == (h.token != nil), key, "a GET handshake needs token, and a POST has none")
	c.check(!h.unsigned || len(h.reply.placeholders()) == 0, key+".reply", "an unsigned handshake cannot echo the request")
	for text, want := range d.When {
		h.when = append(h.when, c.condition(key+".when", text, regexp.QuoteMeta(want)))
	}
	return h
}

func (c *compiler) condition(key, text, pattern string) condition {
	expression, err := regexp.Compile(`^(?s:` + pattern + `)$`)
	c.check(err == nil, key, "%q is not a regular expression", pattern)
	subject := c.value(key, Template{text})
	c.check(len(subject.placeholders()) > 0, key, `%q is constant; write a placeholder such as "{body.type}"`, text)
	return condition{subject, expression, pattern}
}

func (c *compiler) identity(key string, d Identity, types event.Types) identity {
	switch {
	case len(d.ID) > 0:
	case c.Batch != "":
		d.ID = Template{"{item_sha256}"}
	default:
		d.ID = Template{"{body_sha256}"}
	}
	id := identity{types: types, id: c.value(key+"id", d.ID), sequence: c.value(key+"sequence", d.Sequence)}
	for _, pieces := range id.id {
		c.check(slices.ContainsFunc(pieces, func(p piece) bool { return p.origin != literal && !p.optional }), key+"id",
			`every event could get the same id; write a placeholder such as "{body.id}"`)
		c.check(c.Batch == "" || anyFrom(pieces, fromItemField, itemHash), key+"id", "the events of a batch would share an id; use {item.FIELD}")
		for i := 1; i < len(pieces); i++ {
			if pieces[i-1].origin != literal {
				c.check(pieces[i].origin == literal, key+"id", "put a separator such as : between placeholders, or 1 and 23 are the same as 12 and 3")
				id.separators += pieces[i].name[:min(1, len(pieces[i].name))]
			}
		}
	}
	for i, resource := range d.Resource {
		key := indexed(key+"resource", i, len(d.Resource))
		c.check(len(resource.ID) > 0, key, "say with id where the resource's id is")
		id.resources = append(id.resources, resourceTemplate{c.value(key+".type", resource.Type), c.value(key+".id", resource.ID), resource.Container})
	}
	c.check(id.sequence == nil || id.resources != nil, key+"sequence", "a sequence orders the events of a resource; set resource")
	for _, text := range slices.Sorted(maps.Keys(d.Require)) {
		id.require = append(id.require, c.condition(key+"require", text, d.Require[text]))
	}
	return id
}

func (p *program) needs() Needs {
	return Needs{
		Secret:      p.takesSecret() && p.JWKSURL == "",
		PublicKey:   !p.takesSecret() && p.JWKSURL == "",
		JWKS:        p.JWKSURL != "",
		Merchant:    p.Merchant.Required,
		PublicURL:   anyFrom(p.read, publicURL),
		VerifyToken: slices.ContainsFunc(p.handshakes, func(h handshake) bool { return h.token != nil }),
		SecretPath:  p.SecretPath,
	}
}

package senders

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/sjson"
)

// Signed is a request as the sender would send it.
type Signed struct {
	Header http.Header
	Query  string
	// Body differs from the one given only for a sender that puts its signature
	// or timestamp there.
	Body []byte
}

// Request returns the request as it would arrive at the given time.
func (s Signed) Request(at time.Time) Request {
	return Request{Method: http.MethodPost, Query: s.Query, Header: s.Header, Body: s.Body, ReceivedAt: at}
}

// Sign signs a body as the sender would at the given time, with the source's
// first secret or its test key. An id that the sender puts in a header is
// derived from the body, so signing a body again makes a retry.
func (s *Source) Sign(body []byte, at time.Time) (Signed, error) {
	return s.SignWith(nil, body, at)
}

// SignWith is [Source.Sign] with headers of the caller's choice, such as the
// event's id or type, in place of the sample's.
func (s *Source) SignWith(header http.Header, body []byte, at time.Time) (Signed, error) {
	i := slices.IndexFunc(s.verifiers, func(v verifier) bool {
		return len(v.secrets) > 0 || s.testKey != nil && s.testKey.Public().Fits(v.algorithm)
	})
	if i < 0 {
		return Signed{}, errors.New("only the sender has the private key; to send test events, give the source a test_key_file")
	}
	v, p := s.verifiers[i], s.program
	d := &draft{program: p, Signed: Signed{Header: s.sampleHeader(v.scheme, body, at), Body: body}}
	_, d.Query, _ = strings.Cut(s.urls[0], "?")
	for name, values := range header {
		d.Header[http.CanonicalHeaderKey(name)] = slices.Clone(values)
	}
	if v.timed {
		d.put(p.timestamp.place, 0, p.timestamp.format(at))
	}
	if v.bodyHash != nil && looksLikeJSON(body) {
		d.put(place{from: v.bodyHash.placeholders()}, 0, string(appendHash(nil, body)))
	}
	for item := 0; ; item++ {
		signature, more, err := s.sign(v, d.Request(at), item)
		if err != nil {
			return Signed{}, fmt.Errorf("sign: %w", err)
		}
		if d.put(v.place, item, v.encoding.Encode(signature)); !more {
			return d.Signed, d.err
		}
	}
}

// sign returns the signature of a request or, if each event of a batch has its
// own, of one item and whether more follow.
func (s *Source) sign(v verifier, request Request, item int) (signature []byte, more bool, err error) {
	if !v.signs() {
		return v.secrets[0], false, nil
	}
	r := s.program.begin(request)
	defer r.end()
	if r.signsItems {
		if err := r.parse(); err != nil {
			return nil, false, err
		}
		if err := r.enter(r.document.items[item]); err != nil {
			return nil, false, err
		}
		more = item+1 < len(r.document.items)
	}
	r.url = withQuery(s.urls[0], request.Query)
	message, err := r.signedBytes(v.scheme)
	if err != nil {
		return nil, false, err
	}
	if len(v.macs) > 0 {
		return v.macs[0].Sign(message), more, nil
	}
	signature, err = s.testKey.Sign(v.algorithm, message)
	return signature, more, err
}

// sampleHeader returns the sample's headers, and a value for each other header
// that the signature, id or merchant needs.
func (s *Source) sampleHeader(scheme *scheme, body []byte, at time.Time) http.Header {
	p, header := s.program, http.Header{"Content-Type": {"application/json"}}
	r := p.begin(Request{Header: header, Body: body})
	defer r.end()
	if p.form && !looksLikeJSON(body) {
		header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	sum := sha256.Sum256(body)
	id := uuid.UUID(sum[:16]).String()
	for _, t := range []template{scheme.message, p.identityFor("").id} {
		for _, needed := range slices.Concat(t[:min(1, len(t))]...) {
			if needed.origin == fromHeader && !slices.ContainsFunc(p.timestamp.from, needed.same) {
				header.Set(needed.name, id)
			}
		}
	}
	for _, scope := range s.scopeValues() {
		if scope.at.origin == fromHeader {
			header.Set(scope.at.name, scope.value)
		}
	}
	for name, value := range p.Sample.Headers {
		if value == "<event_id>" {
			header.Set(name, cmp.Or(r.text(p.identityFor("").id), id))
		} else if value = s.fill(value, id, at); value != "" {
			header.Set(name, value)
		}
	}
	return header
}

// draft is a request that is being put together.
type draft struct {
	*program
	Signed
	err error
}

// put writes a value where the sender would.
func (d *draft) put(at place, item int, value string) {
	value = at.prefix + value
	switch to := at.from[0]; to.origin {
	case fromHeader:
		if earlier := d.Header.Get(to.name); earlier != "" && at.separator != "" {
			value = earlier + at.separator + value
		}
		d.Header.Set(to.name, value)
	case fromQuery:
		d.Query = strings.TrimPrefix(d.Query+"&"+url.Values{to.name: {value}}.Encode(), "&")
	case fromItemField:
		d.putField(strings.Replace(d.Batch, "*", strconv.Itoa(item), 1)[len("body."):]+"."+to.name, value)
	case fromBodyField:
		d.putField(to.name, value)
	}
}

func (d *draft) putField(path, value string) {
	if d.form && (!d.json || len(d.Body) > 0 && !looksLikeJSON(d.Body)) {
		fields, err := parseForm(string(d.Body))
		fields.Set(path, value)
		d.Body, d.err = []byte(fields.Encode()), cmp.Or(d.err, err)
		return
	}
	if len(d.Body) > 0 && !looksLikeJSON(d.Body) {
		return // It has no fields, and is sent as it is.
	}
	var typed any = value
	if number, err := strconv.ParseInt(value, 10, 64); err == nil && strconv.FormatInt(number, 10) == value {
		typed = number
	}
	body, err := sjson.SetBytes(d.Body, path, typed)
	d.Body, d.err = body, cmp.Or(d.err, err)
}

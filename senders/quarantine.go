package senders

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/bridge/bridge/crypto"
	"github.com/bridge/bridge/event"
)

// proofHeader stands in quarantine for a token or password: it is the body's
// HMAC under that secret. Only [Endpoint.Recheck] reads it.
const proofHeader = "Bridge-Token-Proof"

// Recheck runs every check again on a quarantined request, under this
// endpoint's config and with the time judged as of its arrival. For a batch the
// verdict also has the events that were stored at first, as duplicates.
func (e *Endpoint) Recheck(ctx context.Context, q event.Quarantined) Verdict {
	header := http.Header{}
	for _, field := range q.Header {
		header.Add(field.Name, field.Value)
	}
	r := e.program.begin(Request{Method: http.MethodPost, Query: q.Query, Header: header, Body: q.Body, ReceivedAt: q.ReceivedAt})
	defer r.end()
	r.recheck = true
	return e.check(ctx, r)
}

func (v verifier) verifyProof(r *reading) bool {
	proofs := r.decode(r.request.Header.Values(proofHeader), crypto.Hex)
	return slices.ContainsFunc(v.macs, func(mac *crypto.MAC) bool { return mac.Verify(crypto.Message{Body: r.request.Body}, proofs) })
}

// quarantine adds the request to the verdict's quarantine, unless another event
// of the batch already put it there for the same reason.
func (d *decision) quarantine(s *Source, reason event.Reason, e event.Event, cause error) {
	if slices.ContainsFunc(d.verdict.Quarantine, func(q event.Quarantined) bool { return q.Source == s.Name() && q.Reason == reason }) {
		return
	}
	d.concern(s)
	d.verdict.Detail = cmp.Or(d.verdict.Detail, cause.Error())
	d.verdict.Quarantine = append(d.verdict.Quarantine, event.Quarantined{
		Source: s.Name(), Reason: reason, Detail: cause.Error(),
		ID: e.ID[:min(len(e.ID), event.MaxField)], Type: e.Type[:min(len(e.Type), event.MaxField)],
		ReceivedAt: d.request.ReceivedAt, Query: d.keptQuery(), Header: d.keptHeader(), Body: d.request.Body,
	})
}

// holdsToken reports whether the sender puts a secret itself at a placeholder.
func (p *program) holdsToken(at piece) bool {
	return slices.ContainsFunc(p.schemes, func(s *scheme) bool { return !s.signs() && slices.ContainsFunc(s.from, at.same) })
}

// keptHeader returns the headers that the checks read, with a proof in place of
// each token.
func (r *reading) keptHeader() []event.Field {
	var fields []event.Field
	for i, p := range r.read {
		if p.origin != fromHeader || r.holdsToken(p) || slices.ContainsFunc(r.read[:i], p.same) {
			continue
		}
		for _, value := range r.request.Header.Values(p.name) {
			fields = append(fields, event.Field{Name: p.name, Value: strings.Clone(value)})
		}
	}
	for _, s := range r.schemes {
		if s.signs() {
			continue
		}
		if tokens := r.decode(r.find(s.place), s.encoding); len(tokens) > 0 {
			proof := crypto.NewMAC(crypto.HMACSHA256, tokens[0]).Sign(crypto.Message{Body: r.request.Body})
			fields = append(fields, event.Field{Name: proofHeader, Value: crypto.Hex.Encode(proof)})
		}
	}
	return fields
}

// keptQuery returns the whole query if it is signed, else the parameters that
// the checks read.
func (r *reading) keptQuery() string {
	if anyFrom(r.read, publicURL) {
		return strings.Clone(r.request.Query)
	}
	kept := url.Values{}
	for _, p := range r.read {
		if p.origin != fromQuery || r.holdsToken(p) {
			continue
		}
		if value := r.appendPiece(nil, p); len(value) > 0 {
			kept.Set(p.name, string(value))
		}
	}
	return kept.Encode()
}

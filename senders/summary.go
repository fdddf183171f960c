package senders

import (
	"slices"
	"strconv"
)

// Summary is what a reader wants to know of a sender's security.
type Summary struct {
	// Algorithms are the accepted proofs.
	Algorithms []string
	// Signs is the signed bytes, or "" if the sender only sends a token.
	Signs string
	// Timed is set if a signed time is checked.
	Timed bool
	// Unsigned is the fields that are trusted although no signature covers them.
	Unsigned []string
}

// Summary describes the sender's first signature; nothing if d is not valid.
func (d Description) Summary() Summary {
	p, err := compile(d)
	if err != nil {
		return Summary{}
	}
	first := p.schemes[0]
	summary := Summary{Timed: first.timed}
	if first.signs() {
		summary.Signs = p.Signature[0].Signs[0]
	}
	for _, s := range p.schemes {
		summary.Algorithms = append(summary.Algorithms, string(s.algorithm))
	}
	summary.Algorithms = slices.Compact(summary.Algorithms)
	trusted := slices.Concat(p.merchant, p.environment, p.eventType, template{p.occurredAt.from})
	for _, mark := range p.testMarks {
		trusted = slices.Concat(trusted, mark.subject)
	}
	for _, rules := range p.identities {
		trusted = slices.Concat(trusted, rules.id, rules.sequence)
		for _, resource := range rules.resources {
			trusted = slices.Concat(trusted, resource.kind, resource.id)
		}
	}
	summary.Unsigned = template{slices.DeleteFunc(trusted.placeholders(), first.covers)}.names()
	return summary
}

// Needs is what a source of a sender has to be given.
type Needs struct {
	// Secret: a shared secret. For a sender that can also sign with a key pair,
	// public keys or a JWKS URL may take its place.
	Secret bool
	// PublicKey: the sender's public key, as it has no secret and no JWKS.
	PublicKey bool
	// JWKS: nothing, as the sender's keys are fetched.
	JWKS bool
	// Merchant, PublicURL and VerifyToken: those fields of [Config].
	Merchant, PublicURL, VerifyToken bool
	// SecretPath: a path that cannot be guessed.
	SecretPath bool
}

// Needs returns what a source must be given; nothing if d is not valid.
func (d Description) Needs() Needs {
	p, err := compile(d)
	if err != nil {
		return Needs{}
	}
	return p.needs()
}

// Validate returns a [*ConfigError] if the description cannot be used.
func (d Description) Validate() error {
	_, err := compile(d)
	return err
}

// Includes reports whether the sender is known to retry an answer's status.
func (r Retries) Includes(status int) bool {
	code := strconv.Itoa(status)
	return code[0] != '2' && slices.ContainsFunc(r.Statuses, func(s string) bool {
		return s == "all" || s == code || s == code[:1]+"xx"
	})
}

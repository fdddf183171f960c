package senders

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bridge/bridge/crypto"
)

// scheme is a compiled [Signature].
type scheme struct {
	place
	algorithm                crypto.Algorithm
	encoding, secretEncoding crypto.Encoding
	message, bodyHash        template
	timed                    bool // it covers the timestamp
}

func isToken(a crypto.Algorithm) bool { return lower(a) == Token || lower(a) == Basic }

// signs reports whether the proof is a signature, and not the secret itself.
func (s *scheme) signs() bool { return s.algorithm != Token && s.algorithm != Basic }

// covers reports whether changing a value breaks the signature.
func (s *scheme) covers(p piece) bool {
	switch {
	case slices.ContainsFunc(s.message.placeholders(), p.same):
		return true
	case p.origin == fromQuery:
		return s.message.uses(publicURL)
	case p.origin == fromHeader:
		return false
	case p.origin == fromItemField && s.message.uses(itemHash):
		return true
	default:
		return s.message.uses(wholeBody, bodyHash, sortedForm)
	}
}

// verifier is a scheme with one source's secrets.
type verifier struct {
	*scheme
	secrets [][]byte
	macs    []*crypto.MAC
}

func newVerifier(s *scheme, secrets [][]byte) verifier {
	v := verifier{scheme: s, secrets: secrets}
	for _, secret := range secrets {
		// A token's MAC makes the proof that stands for it in quarantine.
		algorithm := crypto.HMACSHA256
		if s.signs() {
			algorithm = s.algorithm
		}
		v.macs = append(v.macs, crypto.NewMAC(algorithm, secret))
	}
	return v
}

// decode returns the well-formed signatures among entries.
func (r *reading) decode(entries []string, encoding crypto.Encoding) [][]byte {
	r.decoded, r.signatures = r.decoded[:0], r.signatures[:0]
	for _, entry := range entries {
		if grown, err := encoding.AppendDecode(r.decoded, entry); err == nil && len(grown) > len(r.decoded) {
			r.signatures = append(r.signatures, grown[len(r.decoded):])
			r.decoded = grown
		}
	}
	return r.signatures
}

// signedBytes returns what a scheme signs, valid until the next call.
func (r *reading) signedBytes(s *scheme) (message crypto.Message, err error) {
	for _, pieces := range s.message {
		var problem error
		if message, problem = r.assemble(s, pieces); problem == nil {
			return message, nil
		}
		err = cmp.Or(err, problem)
	}
	return message, err
}

func (r *reading) assemble(s *scheme, pieces []piece) (crypto.Message, error) {
	stated := r.text(s.bodyHash)
	if stated != "" && !strings.EqualFold(stated, string(appendHash(nil, r.request.Body))) {
		return crypto.Message{}, fmt.Errorf("the body does not have the hash in %s", s.bodyHash)
	}
	r.signed, r.composite = r.signed[:0], false
	bodyAt := -1
	for _, p := range pieces {
		start := len(r.signed)
		switch {
		case p.origin == wholeBody && bodyAt < 0:
			bodyAt = start
		case p.origin == sortedForm && stated != "":
		case p.origin == sortedForm:
			fields, err := parseForm(string(r.request.Body))
			if err != nil || looksLikeJSON(r.request.Body) {
				return crypto.Message{}, errors.New("the body is not a form, and no signed hash covers it")
			}
			r.signed = appendForm(r.signed, fields)
		default:
			if r.signed = r.appendPiece(r.signed, p); len(r.signed) == start && !p.optional {
				return crypto.Message{}, fmt.Errorf("%s is missing", p.written)
			}
		}
	}
	if r.composite {
		return crypto.Message{}, errors.New("a signed field is an object or an array")
	}
	if bodyAt < 0 {
		return crypto.Message{Head: r.signed}, nil
	}
	return crypto.Message{Head: r.signed[:bodyAt], Body: r.request.Body, Tail: r.signed[bodyAt:]}, nil
}

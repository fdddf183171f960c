package senders

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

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

// failure is why a request is refused. The zero value is success.
type failure struct {
	refusal Refusal
	detail  string
}

func refuse(refusal Refusal, format string, args ...any) failure {
	return failure{refusal, fmt.Sprintf(format, args...)}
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
			fields, err := url.ParseQuery(string(r.request.Body))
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

// authenticate checks the signature, then the source's own limits of size and
// time. With fetch, an unknown signature makes it ask for the sender's keys.
func (s *Source) authenticate(ctx context.Context, r *reading, fetch bool) failure {
	proof, failed := s.verify(ctx, r, fetch)
	switch {
	case proof == nil:
		return failed
	case len(r.request.Body) > s.maxBody:
		return tooLarge(s.maxBody)
	case proof.timed:
		return s.checkTime(r)
	default:
		return failure{}
	}
}

func tooLarge(limit int) failure { return refuse(TooLarge, "the body is larger than %d bytes", limit) }

// verify returns the scheme under which the request is the sender's, or why
// there is none.
func (s *Source) verify(ctx context.Context, r *reading, fetch bool) (*scheme, failure) {
	if r.signsFields && r.parse() != nil {
		return nil, refuse(InvalidSignature, "%v", r.unreadable)
	}
	var failed failure
	for _, v := range s.verifiers {
		if r.recheck && !v.signs() {
			if v.verifyProof(r) {
				return v.scheme, failure{}
			}
			failed = refuse(InvalidSignature, "the request's token is not one of the source's secrets")
		} else if entries := r.find(v.place); len(entries) > 0 {
			result := s.verifyEntries(ctx, r, v, entries, fetch)
			if result.refusal == Accepted {
				return v.scheme, result
			}
			failed = failed.or(result)
		}
	}
	if failed.refusal == Accepted {
		failed = refuse(InvalidSignature, "there is no signature in %s", s.verifiers[0].place)
	}
	return nil, failed
}

// or returns the failure to report: any other says more than a bad signature.
func (f failure) or(other failure) failure {
	if f.refusal == Accepted || f.refusal == InvalidSignature && other.refusal != InvalidSignature {
		return other
	}
	return f
}

func (s *Source) verifyEntries(ctx context.Context, r *reading, v verifier, entries []string, fetch bool) failure {
	signatures := r.decode(entries, v.encoding)
	if len(signatures) == 0 {
		return refuse(InvalidSignature, "the signature in %s is not %s", v.place, v.encoding)
	}
	if !v.signs() {
		if slices.ContainsFunc(v.secrets, func(secret []byte) bool { return crypto.EqualTokens(secret, signatures[0]) }) {
			return failure{}
		}
		return refuse(InvalidSignature, "%s is not one of the source's secrets", v.place)
	}
	for _, base := range s.urls {
		r.url = withQuery(base, r.request.Query)
		message, err := r.signedBytes(v.scheme)
		if err != nil {
			return refuse(InvalidSignature, "%v", err)
		}
		if valid, err := s.verifyMessage(ctx, v, message, signatures, fetch); err != nil {
			return refuse(KeysUnavailable, "the signature matches no known key, and the sender's keys cannot be fetched")
		} else if valid {
			return failure{}
		}
	}
	return failure{InvalidSignature, "the signature matches none of the source's keys"}
}

func (s *Source) verifyMessage(ctx context.Context, v verifier, message crypto.Message, signatures [][]byte, fetch bool) (bool, error) {
	if v.algorithm.UsesSecret() {
		return slices.ContainsFunc(v.macs, func(mac *crypto.MAC) bool { return mac.Verify(message, signatures) }), nil
	}
	try := func(keys []crypto.PublicKey) bool { return v.algorithm.Verify(keys, message, signatures) }
	if s.jwks == nil {
		return try(s.publicKeys), nil
	}
	if !fetch {
		return try(s.jwks.Keys()) || try(s.publicKeys), nil
	}
	// The sender's cached keys come first, as they sign nearly every request.
	triedOwn := false
	return s.jwks.Verify(ctx, func(keys []crypto.PublicKey) bool {
		first := !triedOwn
		triedOwn = true
		return try(keys) || first && try(s.publicKeys)
	})
}

// withQuery puts a request's query on a public URL, in place of its own.
func withQuery(base, query string) string {
	if base == "" || query == "" {
		return base
	}
	base, _, _ = strings.Cut(base, "?")
	return base + "?" + query
}

func (s *Source) checkTime(r *reading) failure {
	sent, valid := r.timestamp.parse(r.first(r.timestamp.place))
	if !valid {
		const format = "%s is not a time in %s"
		if anyFrom(r.timestamp.from, fromBodyField) {
			// The sender signed it so: the request is kept, as malformed.
			r.unreadable = cmp.Or(r.parse(), fmt.Errorf(format, r.timestamp.place, r.timestamp.unit))
			return failure{}
		}
		return refuse(InvalidSignature, format, r.timestamp.place, r.timestamp.unit)
	}
	now := r.request.ReceivedAt
	if r.timestamp.unit == seconds {
		now = now.Truncate(time.Second)
	}
	age := now.Sub(sent)
	if age.Abs() <= s.tolerance {
		return failure{}
	}
	direction := "behind"
	if age < 0 {
		direction = "ahead of"
	}
	return refuse(StaleTimestamp, "the signed time is %s %s this server's clock; the tolerance is %s",
		age.Abs().Round(time.Second), direction, s.tolerance)
}

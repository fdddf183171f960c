package senders

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bridge/bridge/crypto"
)

// failure is why a request is refused. The zero value is success.
type failure struct {
	refusal Refusal
	detail  string
}

func refuse(refusal Refusal, format string, args ...any) failure {
	return failure{refusal, fmt.Sprintf(format, args...)}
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
	if age < -100*365*24*time.Hour {
		return refuse(StaleTimestamp, "the signed time is centuries ahead of this server's clock, so it is probably not in %s", r.timestamp.unit)
	}
	direction := "behind"
	if age < 0 {
		direction = "ahead of"
	}
	return refuse(StaleTimestamp, "the signed time is %s %s this server's clock; the tolerance is %s",
		age.Abs().Round(time.Second), direction, s.tolerance)
}

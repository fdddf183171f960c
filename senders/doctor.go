package senders

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// Cause names why a request's signature or time does not hold.
type Cause string

// The causes that [Source.Diagnose] can tell apart.
const (
	CauseUnknown           Cause = "unknown"
	CauseKeysUnavailable   Cause = "keys_unavailable"
	CauseSecretEncoding    Cause = "secret_encoding"
	CauseOtherSource       Cause = "other_source"
	CauseTrailingNewline   Cause = "trailing_newline"
	CauseBodyRewritten     Cause = "body_rewritten"
	CauseSignatureEncoding Cause = "signature_encoding"
	CauseScheme            Cause = "scheme"
	CauseTimestampUnit     Cause = "timestamp_unit"
	CauseURL               Cause = "url"
	CauseClock             Cause = "clock"
)

// Diagnosis says whether a request's signature and time hold and, if not, why.
// It holds no secret.
type Diagnosis struct {
	Valid bool
	// Cause, Problem and Fix are set if the request is not valid. Problem is
	// what was found, and Fix what to do about it.
	Cause        Cause
	Problem, Fix string
}

// String returns the diagnosis as a sentence or two.
func (d Diagnosis) String() string {
	if d.Valid {
		return "the signature and time are valid"
	}
	return d.Problem + "; " + d.Fix
}

// Diagnose judges a request's signature and time, whatever its body says. If
// the signature fails, it tries the usual mistakes, among them the keys of the
// other sources, and names the one that makes it hold. That is a few dozen
// checks at most, which stop when ctx ends. Keys are fetched only if the source
// has none yet.
func (s *Source) Diagnose(ctx context.Context, request Request, others []*Source) Diagnosis {
	proof, failed := s.verifyWhole(ctx, request)
	var fetchErr error
	if proof == nil && s.jwks != nil && len(s.jwks.Keys()) == 0 {
		fetchErr = s.jwks.Refresh(ctx)
		proof, failed = s.verifyWhole(ctx, request)
	}
	if proof != nil {
		return s.diagnoseTime(proof, request)
	}
	for guess := range s.guesses(request, others) {
		if ctx.Err() != nil {
			break
		}
		if proof, _ := guess.source.verifyWhole(ctx, guess.request); proof != nil {
			return guess.Diagnosis
		}
	}
	if fetchErr != nil {
		return Diagnosis{Cause: CauseKeysUnavailable, Problem: fetchErr.Error(), Fix: "check jwks_url, and that this machine can reach it"}
	}
	return Diagnosis{
		Cause: CauseUnknown, Problem: failed.detail,
		Fix: "none of the usual mistakes fits: check that the source has the sender's current key for this endpoint, " +
			"and that the request is complete and unchanged",
	}
}

// verifyWhole is verify, with known keys, for every signed item of a request.
func (s *Source) verifyWhole(ctx context.Context, request Request) (proof *scheme, failed failure) {
	r := s.program.begin(request)
	defer r.end()
	if !r.signsItems || r.parse() != nil {
		return s.verify(ctx, r, false)
	}
	for _, element := range r.document.items {
		if err := r.enter(element); err != nil {
			return nil, refuse(InvalidSignature, "%v", err)
		}
		if proof, failed = s.verify(ctx, r, false); proof == nil {
			break
		}
	}
	return proof, failed
}

func (s *Source) diagnoseTime(proof *scheme, request Request) Diagnosis {
	if !proof.timed {
		return Diagnosis{Valid: true}
	}
	r := s.program.begin(request)
	defer r.end()
	failed := s.checkTime(r)
	if failed.refusal == Accepted && r.unreadable == nil {
		return Diagnosis{Valid: true}
	}
	text := r.first(r.timestamp.place)
	for _, unit := range []string{seconds, milliseconds, rfc3339} {
		// Whatever the request's age, a time in the right unit is in our era.
		at, valid := clock{unit: unit}.parse(text)
		if valid && unit != r.timestamp.unit && at.Year() > 2000 && at.Year() < 2200 {
			return Diagnosis{
				Cause:   CauseTimestampUnit,
				Problem: fmt.Sprintf("the signature holds, but the timestamp is in %s and not in %s", unit, r.timestamp.unit),
				Fix:     fmt.Sprintf("send %s, or extend the sender with timestamp: {unit: %s}", r.timestamp.unit, unit),
			}
		}
	}
	sent, valid := r.timestamp.parse(text)
	if !valid {
		return Diagnosis{
			Cause:   CauseTimestampUnit,
			Problem: fmt.Sprintf("the signature holds, but %s is not a time in %s", r.timestamp.place, r.timestamp.unit),
			Fix:     "check the sender's timestamp section",
		}
	}
	fixes := []string{"check that both clocks are synchronised"}
	if skew := request.ReceivedAt.Sub(sent).Abs(); skew < 15*time.Hour && (skew-skew.Round(time.Hour)).Abs() < time.Minute {
		fixes = append(fixes, "whole hours suggest a wrong time zone")
	}
	fixes = append(fixes, fmt.Sprintf("to judge an old capture, give bridge verify --at %d", sent.Unix()))
	return Diagnosis{Cause: CauseClock, Problem: "the signature holds, but " + failed.detail, Fix: strings.Join(fixes, "; ")}
}

package senders

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/bridge/bridge/event"
)

// decision is a verdict in the making.
type decision struct {
	*Endpoint
	*reading
	verdict Verdict
	signer  *Source             // the first source whose key verified the request
	others  map[*Source]failure // how the request fared with others' keys
}

func (e *Endpoint) check(ctx context.Context, r *reading) Verdict {
	d := decision{Endpoint: e, reading: r}
	failed := d.decide(ctx)
	if failed.refusal != Accepted {
		return Verdict{Source: cmp.Or(d.signer, e.sources[0]).Name(), Refusal: failed.refusal, Detail: failed.detail}
	}
	if d.verdict.Reply == nil {
		d.verdict.Ack, d.verdict.RejectWrongScope = e.ack, e.program.RejectWrongScope
	}
	return d.verdict
}

func (d *decision) decide(ctx context.Context) failure {
	switch {
	case d.request.Method != http.MethodPost:
		return d.answerGet()
	case len(d.request.Body) > d.maxBody:
		return tooLarge(d.maxBody)
	case d.signsItems && d.parse() != nil:
		return refuse(InvalidSignature, "%v", d.unreadable)
	case !d.signsItems:
		if failed := d.findSigner(ctx); failed.refusal != Accepted {
			if failed.refusal == InvalidSignature && d.answerUnsigned() {
				return failure{}
			}
			return failed
		}
		if d.parse() != nil {
			d.quarantine(d.signer, event.Malformed, event.Event{}, d.unreadable)
			return failure{}
		}
		if d.answerPost() {
			return failure{}
		}
	}
	if d.Batch == "" {
		return d.admit(ctx)
	}
	for _, element := range d.document.items {
		if failed := d.admitItem(ctx, element); failed.refusal != Accepted {
			return failed
		}
	}
	return failure{}
}

// findSigner tries every source's known keys before it waits for a fetch.
func (d *decision) findSigner(ctx context.Context) failure {
	d.others = nil
	if len(d.sources) > 1 {
		failed := d.trySources(ctx, false)
		if failed.refusal == Accepted || !slices.ContainsFunc(d.sources, func(s *Source) bool { return s.jwks != nil }) {
			return failed
		}
	}
	return d.trySources(ctx, true)
}

func (d *decision) trySources(ctx context.Context, fetch bool) (failed failure) {
	for _, s := range d.sources {
		result := s.authenticate(ctx, d.reading, fetch)
		if result.refusal != InvalidSignature {
			d.signer = s
		}
		if result.refusal == Accepted {
			return result
		}
		failed = failed.or(result)
	}
	return failed
}

func (d *decision) admitItem(ctx context.Context, element []byte) failure {
	d.problem = nil
	err := d.enter(element)
	switch {
	case err != nil && d.signsItems:
		return refuse(InvalidSignature, "%v", err)
	case err != nil:
		d.quarantine(d.signer, event.Malformed, event.Event{}, err)
		return failure{}
	case d.signsItems:
		if failed := d.findSigner(ctx); failed.refusal != Accepted {
			return failed
		}
	}
	return d.admit(ctx)
}

// admit turns the current event of a verified request into an event of the
// source that it is for, or into a record for the quarantine.
func (d *decision) admit(ctx context.Context) failure {
	e := event.Event{ReceivedAt: d.request.ReceivedAt, Merchant: d.text(d.merchant), Body: d.part}
	environment := d.readMode(ctx, &e)
	unreadable := d.problem
	owner, failed := d.findOwner(ctx, e.Merchant, environment)
	if failed.refusal != Accepted {
		return failed
	}
	source := cmp.Or(owner, d.signer)
	reason, err := d.identify(&e, source)
	switch {
	case unreadable != nil:
		d.quarantine(source, event.Malformed, e, unreadable)
	case owner == nil:
		d.quarantine(source, event.WrongScope, e, d.scopeError(e.Merchant, d.Environment.name(environment)))
	case err != nil:
		d.quarantine(source, reason, e, err)
	default:
		e.Source = source.Name()
		d.concern(source)
		d.verdict.Events = append(d.verdict.Events, e)
	}
	return failure{}
}

// findOwner returns the source that has this merchant and environment and whose
// own key verifies the request. One that names the merchant comes before one
// that takes any, which never gets the events of the first.
func (d *decision) findOwner(ctx context.Context, merchant, environment string) (*Source, failure) {
	for _, wanted := range [...]string{merchant, ""} {
		// Asking another source first could mean waiting for its keys.
		if d.signer.takes(wanted, environment) {
			return d.signer, failure{}
		}
		claimed := false
		for _, s := range d.sources {
			if !s.takes(wanted, environment) {
				continue
			}
			claimed = true
			if failed := d.authenticateAs(ctx, s); failed.refusal != InvalidSignature {
				return s, failed
			}
		}
		if claimed {
			break
		}
	}
	return nil, failure{}
}

// takes reports whether the source has this scope, as far as its sender states one.
func (s *Source) takes(merchant, environment string) bool {
	return (s.program.merchant == nil || s.config.Merchant == merchant) && s.takesMode(environment)
}

func (d *decision) authenticateAs(ctx context.Context, s *Source) failure {
	if failed, known := d.others[s]; known {
		return failed
	}
	if d.others == nil {
		d.others = map[*Source]failure{}
	}
	d.others[s] = s.authenticate(ctx, d.reading, true)
	return d.others[s]
}

func (d *decision) scopeError(merchant, environment string) error {
	var scope []string
	if merchant != "" {
		scope = append(scope, fmt.Sprintf("merchant %.64q", merchant))
	} else if !d.signer.takes("", d.signer.environment) {
		scope = append(scope, "no merchant")
	}
	if d.statesMode() && environment != "" {
		scope = append(scope, fmt.Sprintf("environment %.64q", environment))
	}
	return fmt.Errorf("the event is for %s, and no source at this path has both that scope and the key that signed it", strings.Join(scope, " in "))
}

// concern makes s the verdict's source, if it has none yet.
func (d *decision) concern(s *Source) {
	if d.verdict.OnConflict == "" {
		d.verdict.Source, d.verdict.OnConflict = s.Name(), s.onConflict
	}
}

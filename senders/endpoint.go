package senders

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
)

// Endpoint is the sources that share one path. It is safe for concurrent use.
type Endpoint struct {
	program *program
	sources []*Source
	maxBody int
	ack     *Reply
}

// NewEndpoint joins sources of one sender that differ in merchant or
// environment.
func NewEndpoint(sources ...*Source) (*Endpoint, error) {
	if len(sources) == 0 {
		return nil, errors.New("an endpoint needs a source")
	}
	e := &Endpoint{program: sources[0].program, sources: slices.Clone(sources)}
	for i, s := range sources {
		for _, earlier := range sources[:i] {
			if err := checkSharing(earlier, s); err != nil {
				return nil, fmt.Errorf("sources %q and %q cannot share a path: %w", earlier.Name(), s.Name(), err)
			}
		}
		e.maxBody = max(e.maxBody, s.maxBody)
	}
	if ack := e.program.Ack; ack != (Ack{}) {
		e.ack = &Reply{Status: http.StatusOK, ContentType: cmp.Or(ack.ContentType, plainText), Body: []byte(ack.Body)}
	}
	return e, nil
}

func checkSharing(a, b *Source) error {
	sameMerchant, sameEnvironment := a.config.Merchant == b.config.Merchant, a.environment == b.environment
	switch {
	case !reflect.DeepEqual(a.program.Description, b.program.Description):
		return errors.New("they have different senders")
	case sameMerchant && sameEnvironment:
		return errors.New("they have the same merchant and environment")
	case (sameMerchant || a.program.merchant == nil) && a.takesMode(b.mode()) && a.sharesKey(b):
		return errors.New("they have a key in common, and the sender's events do not state how they differ")
	}
	return nil
}

func (s *Source) sharesKey(other *Source) bool {
	common := func(a, b []string) bool {
		return slices.ContainsFunc(a, func(key string) bool { return slices.Contains(b, key) })
	}
	return common(s.config.Secrets, other.config.Secrets) || common(s.config.PublicKeys, other.config.PublicKeys) ||
		s.jwks != nil && other.jwks != nil && s.jwks.Same(other.jwks)
}

// Sources returns the endpoint's sources.
func (e *Endpoint) Sources() []*Source { return slices.Clone(e.sources) }

// MaxBody returns the largest body limit among the sources.
func (e *Endpoint) MaxBody() int { return e.maxBody }

// Check decides what becomes of a request. The checks run in this order: size,
// signature, time, readable body, merchant and environment, type, identity. It
// may wait a few seconds for the sender's keys.
func (e *Endpoint) Check(ctx context.Context, request Request) Verdict {
	r := e.program.begin(request)
	defer r.end()
	return e.check(ctx, r)
}

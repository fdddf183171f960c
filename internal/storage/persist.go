package storage

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// persist calls try until it gets an answer or ctx ends, with twice the time for
// each call. While a cluster has no leader for a stream, as when another bridge
// is just creating it, a request about it is turned away or silently dropped.
func persist(ctx context.Context, patience time.Duration, try func(context.Context) error) error {
	for ; ; patience *= 2 {
		brief, cancel := context.WithTimeout(ctx, patience)
		err := try(brief)
		if unanswered(err) {
			<-brief.Done()
		}
		if cancel(); !unanswered(err) || ctx.Err() != nil {
			return err
		}
	}
}

// codeNoLeader is "JetStream system temporarily unavailable".
const codeNoLeader jetstream.ErrorCode = 10008

func unanswered(err error) bool {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	return refused && refusal.ErrorCode == codeNoLeader || errors.Is(err, context.DeadlineExceeded)
}

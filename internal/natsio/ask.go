// Package natsio makes requests to NATS that outlast a lost reply.
package natsio

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A request gets firstTimeout, and then twice as long each time up to lastTimeout.
const firstTimeout, lastTimeout = time.Second, 4 * time.Second

// Ask makes a request that is safe to repeat, and repeats it while no answer comes.
// NATS drops a request or its reply around a restart or an election, and the client
// would wait for it as long as ctx allows.
func Ask[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	for timeout := firstTimeout; ; timeout *= 2 {
		brief, cancel := context.WithTimeout(ctx, timeout)
		answer, err := request(brief)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil || timeout >= lastTimeout {
			return answer, err
		}
	}
}

// Stream asks for a stream's settings and state.
func Stream(ctx context.Context, js jetstream.JetStream, name string) (jetstream.Stream, error) {
	return Ask(ctx, func(ctx context.Context) (jetstream.Stream, error) { return js.Stream(ctx, name) })
}

// Get asks for a message by its sequence.
func Get(ctx context.Context, from jetstream.Stream, sequence uint64, options ...jetstream.GetMsgOpt) (*jetstream.RawStreamMsg, error) {
	return Ask(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return from.GetMsg(ctx, sequence, options...)
	})
}

// Last asks for the newest message of a subject.
func Last(ctx context.Context, from jetstream.Stream, subject string) (*jetstream.RawStreamMsg, error) {
	return Ask(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return from.GetLastMsgForSubject(ctx, subject)
	})
}

// Purge removes the messages below a sequence: those of a subject, or all if that is "".
func Purge(ctx context.Context, from jetstream.Stream, subject string, below uint64) error {
	_, err := Ask(ctx, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, from.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(below))
	})
	return err
}

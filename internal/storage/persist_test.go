package storage

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

func TestPersistAsksAgainUntilTheClusterAnswers(t *testing.T) {
	refusal := errors.New("insufficient storage")
	answers := []error{context.DeadlineExceeded, &jetstream.APIError{ErrorCode: codeNoLeader}, refusal, nil}
	next := func(context.Context) (err error) {
		err, answers = answers[0], answers[1:]
		return err
	}
	require.Equal(t, refusal, persist(t.Context(), time.Millisecond, next))

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, persist(ctx, time.Millisecond, func(context.Context) error { return context.DeadlineExceeded }), context.DeadlineExceeded)
}

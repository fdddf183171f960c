package stream

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrRefused marks an error that lasts until an operator acts: a limit of the
// NATS account or server, or a permission that the user lacks. Unlike an
// outage, it does not pass by itself. The error's text names the cause.
var ErrRefused = errors.New("NATS refuses")

// EnsureStream returns one of our streams, given its name without a namespace,
// and creates it if it is missing. It gives it at least so many replicas.
func EnsureStream(ctx context.Context, js jetstream.JetStream, plain string, replicas int) (jetstream.Stream, error) {
	config, _ := NamesOf(js).Definition(plain)
	existing, err := js.Stream(ctx, config.Name)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		config.Replicas = replicas
		existing, err = js.CreateStream(ctx, config)
	case err == nil && existing.CachedInfo().Config.Replicas < replicas:
		config = existing.CachedInfo().Config
		config.Replicas = replicas
		existing, err = js.UpdateStream(ctx, config)
	}
	if err != nil {
		return nil, fmt.Errorf("set up stream %s: %w", config.Name, err)
	}
	return existing, nil
}

// CreateConsumer creates a JetStream consumer on a stream.
func CreateConsumer(ctx context.Context, js jetstream.JetStream, stream string, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	return js.CreateConsumer(ctx, stream, config)
}

// PullOption suits both ways of reading a JetStream consumer.
type PullOption interface {
	jetstream.PullConsumeOpt
	jetstream.PullMessagesOpt
}

// PullLimit makes a consumer fetch at most so many messages and bytes at a time.
func PullLimit(_ jetstream.Consumer, messages, bytes int) PullOption {
	return jetstream.PullMaxMessagesWithBytesLimit(messages, bytes)
}

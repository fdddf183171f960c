package stream

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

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

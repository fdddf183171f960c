package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/stream"
)

// Durable is a NATS durable consumer that another program has on the events.
type Durable struct {
	Config jetstream.ConsumerConfig `json:"config"`
	// Finished is the offset up to which it has acknowledged all that it wants.
	Finished uint64 `json:"finished"`
	// behind is whether it wants any event after that.
	behind bool
}

// Durables returns the durables that do not belong to a bridge consumer.
func Durables(ctx context.Context, store *stream.Store) ([]Durable, error) {
	ours, err := consumerNames(ctx, store)
	if err != nil {
		return nil, err
	}
	events, err := store.JetStream().Stream(ctx, store.Names().Stream(stream.Name))
	if err != nil {
		return nil, err
	}
	// ListConsumers would leave out each one that does not answer.
	var names []string
	list := events.ConsumerNames(ctx)
	for name := range list.Name() {
		if !slices.Contains(ours, name) {
			names = append(names, name)
		}
	}
	if err := list.Err(); err != nil {
		return nil, fmt.Errorf("list NATS consumers: %w", err)
	}
	var durables []Durable
	for _, name := range names {
		switch info, err := consumerInfo(ctx, events, name); {
		case errors.Is(err, jetstream.ErrConsumerNotFound): // a scan that has ended
		case err != nil:
			return nil, fmt.Errorf("NATS consumer %s: %w", name, err)
		case info.Config.Durable != "":
			durables = append(durables, newDurable(info))
		}
	}
	return durables, nil
}

func consumerInfo(ctx context.Context, events jetstream.Stream, name string) (*jetstream.ConsumerInfo, error) {
	pull, err := events.Consumer(ctx, name)
	if err == nil {
		return pull.CachedInfo(), nil
	}
	if !errors.Is(err, jetstream.ErrNotPullConsumer) {
		return nil, err
	}
	push, err := events.PushConsumer(ctx, name)
	if err != nil {
		return nil, err
	}
	return push.CachedInfo(), nil
}

func newDurable(info *jetstream.ConsumerInfo) Durable {
	d := Durable{Config: info.Config, Finished: info.Delivered.Stream, behind: info.NumAckPending > 0 || info.NumPending > 0}
	if info.NumAckPending > 0 {
		d.Finished = info.AckFloor.Stream
	}
	return d
}

func consumerNames(ctx context.Context, store *stream.Store) ([]string, error) {
	all, err := consumers.All(ctx, store)
	names := make([]string, len(all))
	for i, c := range all {
		names[i] = c.Name()
	}
	return names, err
}

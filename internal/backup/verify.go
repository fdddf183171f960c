package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	probeTime = 2 * time.Second
	// The pause after a probe that finds a replica behind grows up to a second.
	firstProbePause = 10 * time.Millisecond
)

// verify returns once every copy of an uploaded stream is whole. One server
// takes the upload and the others fetch from it afterwards, and the stream's
// info calls them current before they have begun. So each is asked itself.
func verify(ctx context.Context, js jetstream.JetStream, p part) error {
	ctx, cancel := context.WithTimeout(ctx, endTime)
	defer cancel()
	if p.Config.Replicas == 1 {
		uploaded, err := js.Stream(ctx, p.Config.Name)
		if err == nil && uploaded.CachedInfo().State.Msgs != p.count {
			err = fmt.Errorf("NATS has kept %d of %d messages", uploaded.CachedInfo().State.Msgs, p.count)
		}
		return err
	}
	whole := map[string]bool{}
	for pause := firstProbePause; len(whole) < p.Config.Replicas; {
		switch server, count, err := probe(ctx, js, p.Config.Name); {
		case ctx.Err() != nil, errors.Is(err, jetstream.ErrStreamNotFound):
			return fmt.Errorf("%d of %d replicas have caught up: %w", len(whole), p.Config.Replicas, errors.Join(ctx.Err(), err))
		case err == nil && count >= p.count:
			whole[server] = true
		default:
			time.Sleep(pause)
			pause = min(2*pause, time.Second)
		}
	}
	return nil
}

// probe returns how many messages some replica has. NATS puts a consumer without
// replicas of its own on one at random, where it counts what is there.
func probe(ctx context.Context, js jetstream.JetStream, name string) (server string, count uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	consumer, err := js.CreateConsumer(ctx, name, jetstream.ConsumerConfig{Replicas: 1, MemoryStorage: true, AckPolicy: jetstream.AckNonePolicy})
	if err != nil {
		return "", 0, err
	}
	info := consumer.CachedInfo()
	_ = js.DeleteConsumer(ctx, name, info.Name) // or it expires
	if info.Cluster == nil || info.Cluster.Leader == "" {
		return "", 0, errors.New("the probe has no server")
	}
	return info.Cluster.Leader, info.NumPending, nil
}

package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/offsets"
)

// A JetStream consumer reads the copy of the server that it runs on, and that
// copy may have a hole of which NATS knows nothing. So every reader here chooses
// its server. Requests about a stream, and reads by sequence, go to its leader.

// placementTries is enough to reach a given one of five servers all but always.
const placementTries = 60

// leaderOf returns the server that leads a replicated stream, or "" for any other.
func leaderOf(info *jetstream.StreamInfo) (string, error) {
	switch {
	case info.Config.Replicas == 1:
		return "", nil
	case info.Cluster == nil || info.Cluster.Leader == "":
		return "", fmt.Errorf("stream %s has no leader", info.Config.Name)
	}
	return info.Cluster.Leader, nil
}

// sameLeader reports whether one server has led without a break between two looks.
func sameLeader(a, b *jetstream.ClusterInfo) bool {
	if a == nil || b == nil || a.Leader != b.Leader {
		return false
	}
	return a.LeaderSince == nil || b.LeaderSince == nil || a.LeaderSince.Equal(*b.LeaderSince)
}

func hostOf(consumer *jetstream.ConsumerInfo) string {
	if consumer.Cluster == nil {
		return ""
	}
	return consumer.Cluster.Leader
}

// createOn creates a consumer of one replica on the given server, or on any if
// that is "". NATS places it at random, so this tries until it is in the right place.
func createOn(ctx context.Context, js jetstream.JetStream, source jetstream.Stream, server string, config jetstream.ConsumerConfig, timeout time.Duration) (jetstream.Consumer, error) {
	for range placementTries {
		brief, cancel := context.WithTimeout(ctx, timeout)
		consumer, err := CreateConsumer(brief, js, source.CachedInfo().Config.Name, config)
		if cancel(); err != nil || server == "" || hostOf(consumer.CachedInfo()) == server {
			return consumer, err
		}
		discard(source, consumer)
	}
	return nil, fmt.Errorf("NATS puts no reader on %s", server)
}

// CountReplicas returns how many messages of a stream each of the given servers
// holds. After an error it returns the counts that it has.
func CountReplicas(ctx context.Context, js jetstream.JetStream, source jetstream.Stream, servers int) (map[string]uint64, error) {
	counts := map[string]uint64{}
	for try := 0; len(counts) < servers; try++ {
		if try == placementTries {
			return counts, fmt.Errorf("only %d of %d replicas take a reader", len(counts), servers)
		}
		consumer, err := createOn(ctx, js, source, "", Range{}.consumerConfig(), scanPatience)
		if err != nil {
			return counts, err
		}
		discard(source, consumer)
		// The first count is the nearest in time to what the caller compares it with.
		server := hostOf(consumer.CachedInfo())
		if _, counted := counts[server]; !counted && server != "" {
			counts[server] = consumer.CachedInfo().NumPending
		}
	}
	return counts, nil
}

// Holdings reads a range, and returns the sequences that are there.
func Holdings(ctx context.Context, js jetstream.JetStream, span Range) (held offsets.Set, err error) {
	span.HeadersOnly = true // the server still reads each message whole, and checks it
	for msg, err := range Scan(ctx, js, span) {
		if err != nil {
			return nil, err
		}
		held.Append(msg.Sequence)
	}
	return held, nil
}

// StepDown makes the leader of a stream hand over to the given server, or to any
// if that is "".
func StepDown(ctx context.Context, js jetstream.JetStream, stream, to string) error {
	return stepDown(ctx, js, "STREAM.LEADER.STEPDOWN."+stream, to)
}

// stepDown makes a request for which nats.go has no method.
func stepDown(ctx context.Context, js jetstream.JetStream, subject, to string) error {
	var request []byte
	if to != "" {
		name, _ := json.Marshal(to) // a string always encodes
		request = fmt.Appendf(nil, `{"placement":{"preferred":%s}}`, name)
	}
	ctx, cancel := context.WithTimeout(ctx, js.Options().DefaultTimeout)
	defer cancel()
	msg, err := js.Conn().RequestWithContext(ctx, APIPrefix(js)+subject, request)
	var answer struct{ Error *jetstream.APIError }
	if err == nil {
		err = json.Unmarshal(msg.Data, &answer)
	}
	if answer.Error != nil {
		err = errors.Join(err, answer.Error)
	}
	if err != nil {
		return fmt.Errorf("change the leader: %w", err)
	}
	return nil
}

// APIPrefix returns the start of the subjects of JetStream's API, with its dot.
func APIPrefix(js jetstream.JetStream) string {
	if domain := js.Options().Domain; domain != "" {
		return "$JS." + domain + ".API."
	}
	return jetstream.DefaultAPIPrefix
}

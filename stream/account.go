package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrRefused marks an error that lasts until an operator acts: a limit of the
// NATS account or server, or a permission that the user lacks. Unlike an
// outage, it does not pass by itself. The error's text names the cause.
var ErrRefused = errors.New("NATS refuses")

// EnsureStream returns one of our streams, given its name without a namespace,
// and creates it if it is missing. It gives it at least so many replicas. From a
// stream of the bridge's own state it removes any limit that deletes messages.
func EnsureStream(ctx context.Context, js jetstream.JetStream, plain string, replicas int) (jetstream.Stream, error) {
	definition, _ := NamesOf(js).Definition(plain)
	existing, err := js.Stream(ctx, definition.Name)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		definition.Replicas = replicas
		existing, err = createStream(ctx, js, definition)
	case err == nil:
		current := existing.CachedInfo().Config
		config := current
		if holdsState(plain) {
			if problem := storageFault(current); problem != "" {
				return nil, fmt.Errorf("%w: stream %s %s", ErrRefused, current.Name, problem)
			}
			config = withoutDeletion(current, definition)
		}
		if config.Replicas = max(config.Replicas, replicas); !reflect.DeepEqual(config, current) {
			existing, err = updateStream(ctx, js, config, existing.CachedInfo())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("set up stream %s: %w", definition.Name, err)
	}
	return existing, nil
}

// holdsState reports whether a stream has state that cannot be rebuilt, and that
// only the bridge knows when to remove.
func holdsState(plain string) bool {
	return plain == LedgerName || plain == KeptName || strings.HasPrefix(plain, JournalPrefix)
}

// withoutDeletion returns a stream's settings without those by which NATS would
// delete what its definition keeps. A full stream then refuses writes.
func withoutDeletion(config, definition jetstream.StreamConfig) jetstream.StreamConfig {
	config.MaxAge, config.MaxMsgs = 0, min(config.MaxMsgs, -1)
	if config.MaxBytes > 0 {
		config.Discard = jetstream.DiscardNew
	}
	if kept := definition.MaxMsgsPerSubject; config.MaxMsgsPerSubject > 0 && (kept == 0 || config.MaxMsgsPerSubject < kept) {
		config.MaxMsgsPerSubject, config.DiscardNewPerSubject = cmp.Or(kept, -1), false
	}
	return config
}

// ProtectState removes the limits that delete messages from all streams of the
// bridge's own state, also those of consumers that run in other programs. It
// passes over those that it cannot list or read now.
func ProtectState(ctx context.Context, js jetstream.JetStream) error {
	streams, _ := Streams(ctx, js)
	var problems []error
	for _, plain := range slices.DeleteFunc(streams, func(plain string) bool { return !holdsState(plain) }) {
		definition, _ := NamesOf(js).Definition(plain)
		existing, err := js.Stream(ctx, definition.Name)
		if err != nil {
			continue
		}
		current := existing.CachedInfo().Config
		if config := withoutDeletion(current, definition); !reflect.DeepEqual(config, current) {
			if _, err := updateStream(ctx, js, config, existing.CachedInfo()); err != nil {
				problems = append(problems, fmt.Errorf("remove the limits that delete from stream %s: %w", config.Name, err))
			}
		}
	}
	return errors.Join(problems...)
}

// CreateConsumer creates a JetStream consumer on a stream. It lowers
// MaxAckPending to what the server, the account and the stream allow.
func CreateConsumer(ctx context.Context, js jetstream.JetStream, stream string, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	for {
		consumer, err := js.CreateConsumer(ctx, stream, config)
		if apiError(err).ErrorCode != codeMaxAckPending {
			return consumer, err
		}
		// Each of the three refuses in turn, and only the text states its limit.
		limit, _ := strconv.Atoi(statedLimit(err))
		if limit <= 0 || limit >= config.MaxAckPending {
			return nil, err
		}
		config.MaxAckPending = limit
	}
}

// PullOption suits both ways of reading a JetStream consumer.
type PullOption interface {
	jetstream.PullConsumeOpt
	jetstream.PullMessagesOpt
}

// PullLimit makes a consumer fetch at most so many messages and bytes at a time,
// and no more than the server's max_request_batch, above which it gets nothing.
func PullLimit(consumer jetstream.Consumer, messages, bytes int) PullOption {
	if limit := consumer.CachedInfo().Config.MaxRequestBatch; limit > 0 {
		messages = min(messages, limit)
	}
	return jetstream.PullMaxMessagesWithBytesLimit(messages, bytes)
}

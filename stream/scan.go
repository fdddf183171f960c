package stream

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A scan asks for this much at a time. The bytes exceed the largest message.
	scanMessages = 512
	scanBytes    = 33 << 20
	// scanPatience is how long a scan waits before it asks whether the messages
	// that it expects still exist.
	scanPatience = 2 * time.Second
)

// Range is a part of any JetStream stream. A zero field sets no bound.
type Range struct {
	Stream   string
	Subjects []string
	// From and To are the lowest and the highest sequence.
	From, To uint64
	// Since is the earliest time stored. It is not used if From is set.
	Since time.Time
	// HeadersOnly leaves the payloads out.
	HeadersOnly bool
	// Follow waits for new messages. Otherwise the range ends with the last
	// message that is stored when the scan starts.
	Follow bool
}

// Scan yields the messages of a range in order, in bounded memory. An error
// is the last thing that it yields.
func Scan(ctx context.Context, js jetstream.JetStream, span Range) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		if err := scan(ctx, js, span, yield); err != nil {
			yield(nil, fmt.Errorf("read stream %s: %w", span.Stream, err))
		}
	}
}

func scan(ctx context.Context, js jetstream.JetStream, span Range, yield func(*jetstream.RawStreamMsg, error) bool) error {
	source, err := js.Stream(ctx, span.Stream)
	if err != nil {
		return err
	}
	last := source.CachedInfo().State.LastSeq
	if span.Follow {
		last = math.MaxUint64
	}
	if span.To != 0 {
		last = min(last, span.To)
	}
	if span.From > last {
		return nil
	}
	consumer, err := source.OrderedConsumer(ctx, span.consumerConfig())
	if err != nil {
		return err
	}
	defer discard(source, consumer)
	if !span.Follow && consumer.CachedInfo().NumPending == 0 {
		return nil
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(scanMessages, scanBytes))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	for next := max(span.From, 1); next <= last; {
		msg, err := messages.Next(jetstream.NextMaxWait(scanPatience))
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, nats.ErrTimeout) && span.Follow:
			continue
		case errors.Is(err, nats.ErrTimeout):
			if more, err := span.holdsMore(ctx, source, next); !more {
				return err
			}
			continue
		case err != nil:
			return err
		}
		stored, pending, err := raw(msg)
		if err != nil {
			return err
		}
		if stored.Sequence > last || !yield(stored, nil) || (pending == 0 && !span.Follow) {
			return nil
		}
		next = stored.Sequence + 1
	}
	return nil
}

func (span Range) consumerConfig() jetstream.OrderedConsumerConfig {
	config := jetstream.OrderedConsumerConfig{FilterSubjects: span.Subjects, HeadersOnly: span.HeadersOnly, InactiveThreshold: 30 * time.Second}
	switch {
	case span.From > 0:
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, span.From
	case span.Since.Unix() > 0:
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &span.Since
	}
	return config
}

// holdsMore reports whether a message of the range's subjects is at or after next.
func (span Range) holdsMore(ctx context.Context, source jetstream.Stream, next uint64) (bool, error) {
	subjects := span.Subjects
	if len(subjects) == 0 {
		subjects = []string{">"}
	}
	for _, subject := range subjects {
		if _, err := get(ctx, source, next, jetstream.WithGetMsgSubject(subject)); !errors.Is(err, ErrNotFound) {
			return err == nil, err
		}
	}
	return false, nil
}

// discard deletes a scan's consumer. One that it misses expires by itself.
func discard(source jetstream.Stream, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if info := consumer.CachedInfo(); info != nil {
		_ = source.DeleteConsumer(ctx, info.Name)
	}
}

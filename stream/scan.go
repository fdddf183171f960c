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
	// Unsynced does not wait for the messages to be on disk, which a stream that
	// is being restored cannot tell.
	Unsynced bool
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
	if !span.Unsynced {
		if err := awaitSync(ctx, source); err != nil {
			return err
		}
	}
	consumer, err := source.OrderedConsumer(ctx, span.consumerConfig())
	if err != nil {
		return err
	}
	defer discard(source, consumer)
	// The consumer may sit on a replica that is behind, so the leader has the last word.
	replicated := source.CachedInfo().Config.Replicas > 1
	ended := func(next uint64, ask bool) (bool, error) {
		if span.Follow || !ask {
			return !span.Follow, nil
		}
		more, err := span.holdsMore(ctx, source, next)
		return !more, err
	}
	if consumer.CachedInfo().NumPending == 0 {
		if done, err := ended(span.From, replicated); done {
			return err
		}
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
		case errors.Is(err, nats.ErrTimeout):
			if done, err := ended(next, true); done {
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
		if stored.Sequence > last || !yield(stored, nil) {
			return nil
		}
		if next = stored.Sequence + 1; pending == 0 && next <= last {
			if done, err := ended(next, replicated); done {
				return err
			}
		}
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

// holdsMore reports whether a message of the range is at or after next.
func (span Range) holdsMore(ctx context.Context, source jetstream.Stream, next uint64) (bool, error) {
	subjects := span.Subjects
	if len(subjects) == 0 {
		subjects = []string{">"}
	}
	for _, subject := range subjects {
		switch msg, err := source.GetLastMsgForSubject(ctx, subject); {
		case errors.Is(err, jetstream.ErrMsgNotFound):
		case err != nil:
			return false, err
		case msg.Sequence >= next && (span.From > 0 || !msg.Time.Before(span.Since)):
			return true, nil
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

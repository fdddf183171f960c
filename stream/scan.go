package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/natsio"
)

const (
	// A scan asks for this much at a time. The bytes exceed the largest message.
	scanMessages = 512
	scanBytes    = 33 << 20
	// scanPatience is how long a scan waits, at first, before it asks whether its
	// consumer has been lost.
	scanPatience = 2 * time.Second
	// scanTries is how many consumers in a row may bring nothing, and scanPause
	// the wait between two.
	scanTries = 5
	scanPause = 500 * time.Millisecond
)

var (
	errScanStalled = errors.New("the server has the messages but does not deliver them")
	errScanGap     = errors.New("a delivery was lost")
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
	// Replica names the server whose copy to read, whole or not. The default is
	// the stream's leader.
	Replica string
}

// Scan is [Scan] for the events or the quarantine. On a cluster it reads only
// from a server that holds all that the ledger expects, and it leaves out fillers.
func (s *Store) Scan(ctx context.Context, span Range) iter.Seq2[*jetstream.RawStreamMsg, error] {
	t := s.events
	if span.Stream == s.quarantine.name {
		t = s.quarantine
	}
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		for msg, err := range scan(ctx, s.js, span, t.wholeLeader) {
			if (err != nil || msg.Subject != t.filler) && !yield(msg, err) {
				return
			}
		}
	}
}

// Scan yields the messages of a range in order, in bounded memory. An error
// is the last thing that it yields.
func Scan(ctx context.Context, js jetstream.JetStream, span Range) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return scan(ctx, js, span, func(ctx context.Context) (string, error) {
		if span.Replica != "" {
			return span.Replica, nil
		}
		source, err := natsio.Stream(ctx, js, span.Stream)
		if err != nil {
			return "", err
		}
		return leaderOf(source.CachedInfo())
	})
}

func scan(ctx context.Context, js jetstream.JetStream, span Range, server func(context.Context) (string, error)) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		s := scanner{Range: span, js: js, server: server, yield: yield, patience: scanPatience}
		if err := s.run(ctx); err != nil {
			yield(nil, fmt.Errorf("read stream %s: %w", span.Stream, err))
		}
	}
}

// scanner is a scan under way. From is the next sequence once it has read one.
type scanner struct {
	Range
	js jetstream.JetStream
	// server chooses which replica to read.
	server   func(context.Context) (string, error)
	source   jetstream.Stream
	yield    func(*jetstream.RawStreamMsg, error) bool
	last     uint64
	patience time.Duration
}

func (s *scanner) run(ctx context.Context) (err error) {
	if s.source, err = natsio.Stream(ctx, s.js, s.Stream); err != nil {
		return err
	}
	if s.last = s.source.CachedInfo().State.LastSeq; s.Follow {
		s.last = math.MaxUint64
	}
	if s.last = min(s.last, cmp.Or(s.To, s.last)); s.From > s.last {
		return nil
	}
	if !s.Unsynced {
		if err := awaitSync(ctx, s.source); err != nil {
			return err
		}
	}
	// A consumer lives on one server, and goes with it or with a lost request.
	for tries := 1; ; tries++ {
		from := s.From
		err := s.pass(ctx)
		if s.From > from {
			tries, s.patience = 0, scanPatience
		} else if errors.Is(err, errScanStalled) {
			s.patience *= 2 // the server may only be slow to find the first
		}
		if err == nil || s.js.Conn().IsClosed() || errors.Is(err, jetstream.ErrStreamNotFound) || (tries >= scanTries && !s.Follow) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(scanPause):
		}
	}
}

// pass reads on through one consumer, and returns nil if the scan is over.
func (s *scanner) pass(ctx context.Context) error {
	barrier := newSyncBarrier(s.js, func() jetstream.Stream { return s.source })
	consumer, err := s.createConsumer(ctx)
	if err != nil {
		return err
	}
	defer discard(s.source, consumer)
	if over, err := s.overAt(ctx, consumer.CachedInfo().NumPending); over || err != nil {
		return err
	}
	messages, err := consumer.Messages(PullLimit(consumer, scanMessages, scanBytes))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	for delivery := uint64(1); ; delivery++ {
		msg, err := s.await(ctx, messages)
		if msg == nil {
			return err
		}
		stored, meta, err := raw(msg)
		if err != nil || meta.Sequence.Consumer != delivery {
			return cmp.Or(err, errScanGap)
		}
		if s.Follow && !s.Unsynced {
			if err := barrier.pass(ctx, msg); err != nil {
				return err
			}
		}
		if stored.Sequence > s.last || !s.yield(stored, nil) || stored.Sequence == s.last {
			return nil
		}
		s.From = stored.Sequence + 1
		if over, err := s.overAt(ctx, meta.NumPending); over || err != nil {
			return err
		}
	}
}

// createConsumer returns a consumer that reads the chosen replica.
func (s *scanner) createConsumer(ctx context.Context) (jetstream.Consumer, error) {
	source, err := natsio.Stream(ctx, s.js, s.Stream) // its replicas may have changed
	if err != nil {
		return nil, err
	}
	s.source = source
	var server string
	if source.CachedInfo().Config.Replicas > 1 {
		if server, err = s.server(ctx); err != nil {
			return nil, err
		}
	}
	return createOn(ctx, s.js, source, server, s.consumerConfig(), 2*s.patience)
}

// await returns the next message, or neither it nor an error if none is left.
func (s *scanner) await(ctx context.Context, messages jetstream.MessagesContext) (jetstream.Msg, error) {
	for {
		msg, err := messages.Next(jetstream.NextMaxWait(s.patience))
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if !errors.Is(err, nats.ErrTimeout) {
			return msg, err
		}
		switch more, err := s.holdsMore(ctx); {
		case more:
			return nil, errScanStalled
		case err != nil || !s.Follow:
			return nil, err
		}
	}
}

// overAt reports whether the scan ends when its consumer has so many messages
// left. Its server may have stopped leading, so the leader has the last word.
func (s *scanner) overAt(ctx context.Context, pending uint64) (bool, error) {
	if pending > 0 || s.Follow {
		return false, nil
	}
	if s.source.CachedInfo().Config.Replicas == 1 || s.Replica != "" {
		return true, nil
	}
	more, err := s.holdsMore(ctx)
	return !more, err
}

func (span Range) consumerConfig() jetstream.ConsumerConfig {
	config := jetstream.ConsumerConfig{
		FilterSubjects: span.Subjects, HeadersOnly: span.HeadersOnly,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: 30 * time.Second,
	}
	switch {
	case span.From > 0:
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, span.From
	case span.Since.Unix() > 0:
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &span.Since
	}
	return config
}

// holdsMore asks the stream whether it has a message that the scan has not read.
func (s *scanner) holdsMore(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*s.patience)
	defer cancel()
	subjects := s.Subjects
	if len(subjects) == 0 {
		subjects = []string{">"}
	}
	for _, subject := range subjects {
		switch msg, err := s.source.GetLastMsgForSubject(ctx, subject); {
		case errors.Is(err, jetstream.ErrMsgNotFound):
		case err != nil:
			return false, err
		case msg.Sequence >= s.From && (s.From > 0 || !msg.Time.Before(s.Since)):
			return true, nil
		}
	}
	return false, nil
}

// discard deletes a scan's consumer. One that it misses expires by itself.
func discard(source jetstream.Stream, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = source.DeleteConsumer(ctx, consumer.CachedInfo().Name)
}

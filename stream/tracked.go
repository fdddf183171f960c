package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/commit"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/natsio"
	"github.com/bridge/bridge/internal/offsets"
)

var errOffsetReused = errors.New("NATS gave out an offset again, so it has lost its newest messages")

// tracked is a stream whose offsets the ledger accounts for: the events, or the
// quarantine. Every write to it goes through [tracked.write].
type tracked struct {
	js     jetstream.JetStream
	ledger *ledger.Ledger
	part   ledger.Part
	// name and filler are the stream and the subject of its fillers.
	name, filler string
	// handle has the settings as of the last call to info.
	handle atomic.Pointer[jetstream.Stream]

	// synced is the highest offset that is known to have been on disk.
	// given is the highest that this process has seen given to a message.
	synced, given atomic.Uint64
	// markDue is set while the ledger's mark is about to be written.
	markDue  atomic.Bool
	markFile markFile
	// vouching starts the answers to other processes that need proof of a sync.
	vouching sync.Once
	// resumedAt is the connection's number when resume last succeeded, or 0 if
	// the stream may have gone back since.
	resumedAt atomic.Uint64
	// failure is that of the last write, until one succeeds.
	failure atomic.Pointer[error]

	// filling admits one writer of fillers at a time, and guards startedAt, which
	// is like resumedAt but is never reset, and checked.
	filling   semaphore
	startedAt uint64
	checked   checkpoint
	// auditing admits one audit at a time, and guards audited.
	auditing semaphore
	audited  tally
}

func newTracked(js jetstream.JetStream, l *ledger.Ledger, part ledger.Part, name, prefix string) *tracked {
	names := NamesOf(js)
	return &tracked{
		js: js, ledger: l, part: part, name: names.Stream(name), filler: names.Subject(prefix + fillerToken),
		filling: make(semaphore, 1), auditing: make(semaphore, 1),
	}
}

// semaphore is a lock that a context can give up waiting for.
type semaphore chan struct{}

func (s semaphore) with(ctx context.Context, f func() error) error {
	select {
	case s <- struct{}{}:
		defer func() { <-s }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// info asks the server for the stream's settings and state. It takes a new
// handle each time, as Stream.Info would change one that others are reading.
func (t *tracked) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	fresh, err := openStream(ctx, t.js, t.name)
	if err != nil {
		return nil, err
	}
	t.handle.Store(&fresh)
	return fresh.CachedInfo(), nil
}

// details is info with more than the counts.
func (t *tracked) details(ctx context.Context, wanted jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	own, err := openStream(ctx, t.js, t.name)
	if err != nil {
		return nil, err
	}
	return natsio.Ask(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) { return own.Info(ctx, wanted) })
}

func (t *tracked) source() jetstream.Stream       { return *t.handle.Load() }
func (t *tracked) config() jetstream.StreamConfig { return t.source().CachedInfo().Config }
func (t *tracked) replicated() bool               { return t.config().Replicas > 1 }

// connection numbers the connections to NATS from 1.
func (t *tracked) connection() uint64 { return t.js.Conn().Stats().Reconnects + 1 }

func (t *tracked) get(ctx context.Context, offset uint64) (*jetstream.RawStreamMsg, error) {
	msg, err := get(ctx, t.source(), offset)
	if errors.Is(err, nats.ErrNoResponders) { // direct reads end when a stream gains replicas
		if _, err := t.info(ctx); err != nil {
			return nil, err
		}
		msg, err = get(ctx, t.source(), offset)
	}
	if err == nil && msg.Subject == t.filler {
		return nil, fmt.Errorf("offset %d: %w", offset, ErrNotFound)
	}
	return msg, err
}

// write calls publish, and returns its acknowledgements once each stands for a
// message on disk at an offset of its own.
func (t *tracked) write(ctx context.Context, publish func() ([]commit.Ack, error)) ([]commit.Ack, error) {
	if err := t.resumeIfDue(ctx); err != nil {
		return nil, err
	}
	before := t.synced.Load()
	acks, err := publish()
	if err != nil {
		t.failed(err)
		return nil, err
	}
	var newest, newestDuplicate uint64
	var reused []uint64
	for _, ack := range acks {
		switch {
		case ack.Duplicate:
			newestDuplicate = max(newestDuplicate, ack.Sequence)
		case ack.Sequence <= before:
			reused = append(reused, ack.Sequence)
		default:
			newest = max(newest, ack.Sequence)
		}
	}
	if len(reused) > 0 {
		return nil, errors.Join(errOffsetReused, t.takeBack(ctx, offsets.Of(reused...)))
	}
	if newest != 0 {
		t.succeeded(newest)
	}
	return acks, t.proveSynced(ctx, newestDuplicate)
}

// takeBack deletes new messages that got the offsets of lost ones, which readers
// have passed. Their senders are asked to come again.
func (t *tracked) takeBack(ctx context.Context, reused offsets.Set) error {
	t.resumedAt.Store(0)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), t.js.Options().DefaultTimeout)
	defer cancel()
	lost, err := t.unexplained(ctx, reused)
	if err == nil {
		err = t.ledger.Record(ctx, t.part, ledger.Account{Missing: lost, Reused: reused})
	}
	for offset := range reused.All() {
		err = cmp.Or(t.source().DeleteMsg(ctx, offset), err)
	}
	return err
}

func (t *tracked) failed(err error) {
	if !errors.Is(err, context.Canceled) && !errors.Is(err, nats.ErrMaxPayload) {
		t.failure.Store(&err)
	}
}

// succeeded records a write that NATS has synced, and with it all before it.
func (t *tracked) succeeded(offset uint64) {
	if t.failure.Load() != nil {
		t.failure.Store(nil)
	}
	if t.raise(offset) {
		t.markFile.write(&t.synced)
	}
	raise(&t.given, offset)
	if !t.markDue.Load() && t.markDue.CompareAndSwap(false, true) {
		time.AfterFunc(markInterval, t.flushMark)
	}
}

// raise notes that an offset has been on disk, and reports whether that is news.
func (t *tracked) raise(offset uint64) bool { return raise(&t.synced, offset) }

func raise(highest *atomic.Uint64, offset uint64) bool {
	for known := highest.Load(); known < offset; known = highest.Load() {
		if highest.CompareAndSwap(known, offset) {
			return true
		}
	}
	return false
}

// probe returns nil unless the last write, of about size bytes, has failed and
// another would fail too.
func (t *tracked) probe(ctx context.Context, size int) error {
	if t.failure.Load() == nil {
		return nil
	}
	if err := t.resumeIfDue(ctx); err != nil {
		return err
	}
	return t.filling.with(ctx, func() error {
		failure := t.failure.Load()
		if failure == nil {
			return nil
		}
		// A single server that cannot write to a stream does not answer, and may yet
		// write to others. Permissions too differ by stream. No other failure does.
		if unanswered(*failure) && !t.replicated() || errors.Is(*failure, nats.ErrPermissionViolation) {
			return t.writeBarrier(ctx)
		}
		if err := t.ledger.Probe(ctx, size); err != nil {
			return err
		}
		t.failure.CompareAndSwap(failure, nil)
		return nil
	})
}

func unanswered(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout)
}

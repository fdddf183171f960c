// Package stream keeps events in NATS JetStream: their format, the write path,
// the quarantine, and reading them back.
//
// Most programs only need a [Store] to hand to a consumer. Get one from
// [DialDir] for a bridge's embedded server, or from [Dial] for any NATS.
package stream

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/commit"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/natsio"
)

// recordOverhead is what the NATS file store adds to a message.
const recordOverhead = 34

var (
	// ErrNotFound means that nothing is stored at an offset.
	ErrNotFound = errors.New("not found")
	// ErrNoStream means that no bridge has served on this NATS yet.
	ErrNoStream = errors.New("this NATS has no " + Name + " stream yet; `bridge serve` creates it")
)

// Store is the event stream and its quarantine. It is safe for concurrent use.
type Store struct {
	js                 jetstream.JetStream
	ledger             *ledger.Ledger
	events, quarantine *tracked
	writer             *commit.Writer
	bodies             recentBodies
	ledgerWasLost      bool
	guard              Guard
	// refusedSize is about the size of the last event, if storing it failed.
	refusedSize atomic.Int64
}

// Open returns the store that a bridge has created on js, changing nothing.
func Open(ctx context.Context, js jetstream.JetStream) (*Store, error) { return open(ctx, js, false) }

func open(ctx context.Context, js jetstream.JetStream, stagedInMemory bool) (*Store, error) {
	s, names := &Store{js: js, bodies: newRecentBodies()}, NamesOf(js)
	s.ledger = ledger.New(js, names.Stream(LedgerName), names.Subject(ledgerPrefix), func(ctx context.Context) error {
		_, err := EnsureStream(ctx, js, LedgerName, s.Replicas())
		return err
	})
	s.events = newTracked(js, s.ledger, ledger.Events, Name, subjectPrefix)
	s.quarantine = newTracked(js, s.ledger, ledger.Quarantine, QuarantineName, quarantinePrefix)
	for _, t := range s.tracked() {
		if _, err := t.info(ctx); err != nil {
			return nil, err
		}
	}
	config := s.events.config()
	s.writer = commit.NewWriter(js, commit.Options{Atomic: config.AllowAtomicPublish, Replicated: config.Replicas > 1, StagedInMemory: stagedInMemory})
	return s, nil
}

func (s *Store) tracked() []*tracked { return []*tracked{s.events, s.quarantine} }

func (s *Store) part(part ledger.Part) *tracked {
	if part == ledger.Quarantine {
		return s.quarantine
	}
	return s.events
}

// PartInfo is [Store.Info] for the events or the quarantine.
func (s *Store) PartInfo(ctx context.Context, part ledger.Part) (*jetstream.StreamInfo, error) {
	return s.part(part).info(ctx)
}

func openStream(ctx context.Context, js jetstream.JetStream, name string) (jetstream.Stream, error) {
	s, err := natsio.Stream(ctx, js, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, ErrNoStream
	}
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", name, err)
	}
	return s, checkFormat(s.CachedInfo().Config)
}

// Close closes the store's connection to NATS.
func (s *Store) Close() {
	for _, t := range s.tracked() {
		t.flushMark()
		t.markFile.close()
	}
	s.js.Conn().Close()
}

// Names returns the names of the store's streams and subjects.
func (s *Store) Names() Names { return NamesOf(s.js) }

// Ledger returns the record of what the store should hold.
func (s *Store) Ledger() *ledger.Ledger { return s.ledger }

// JetStream returns the connection that the store uses.
func (s *Store) JetStream() jetstream.JetStream { return s.js }

// Replicas returns the number of copies that NATS keeps of each event.
func (s *Store) Replicas() int { return s.events.config().Replicas }

// MaxBody returns the largest body that the server takes beside any headers.
func (s *Store) MaxBody() int {
	payload := int(s.js.Conn().MaxPayload())
	if limit := int(s.events.config().MaxMsgSize); limit > 0 {
		payload = min(payload, limit)
	}
	return max(payload-maxHeaders, payload/2)
}

// Info asks the server for the event stream's settings and size.
func (s *Store) Info(ctx context.Context) (*jetstream.StreamInfo, error) { return s.events.info(ctx) }

// Event returns the event at an offset, or [ErrNotFound].
func (s *Store) Event(ctx context.Context, offset uint64) (event.Event, error) {
	msg, err := s.events.get(ctx, offset)
	if err != nil {
		return event.Event{}, err
	}
	return DecodeStored(msg)
}

func get(ctx context.Context, from jetstream.Stream, offset uint64) (*jetstream.RawStreamMsg, error) {
	if offset == 0 {
		return nil, fmt.Errorf("offset 0: %w", ErrNotFound)
	}
	msg, err := natsio.Get(ctx, from, offset)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		err = ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("offset %d: %w", offset, err)
	}
	return msg, nil
}

package consumers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/wait"
	"github.com/bridge/bridge/stream"
)

// gateTimeout allows for an election, and for listing the holes of a large stream.
const gateTimeout = time.Minute

var (
	// errAstray means that the durable is not where the engine is.
	errAstray = errors.New("the durable has lost or skipped messages")
	// errReconnected ends a feed, since NATS may have lost events in a restart.
	errReconnected = errors.New("the connection to NATS was lost")
)

// persist runs f again and again until ctx ends, and reports its errors.
func (s *shift) persist(ctx context.Context, f func(context.Context) error, report func(error)) {
	for ctx.Err() == nil {
		if err := f(ctx); err != nil && ctx.Err() == nil {
			report(err)
			wait.For(ctx, s.heartbeat()/4)
		}
	}
}

// follow feeds the engine from the JetStream durable until that goes astray.
// The durable's own position is not synced, and anyone can pull from it, so it
// is made anew from the engine's position and every delivery is counted.
func (s *shift) follow(ctx context.Context) error {
	var read summary
	if !s.when(ctx, s.leased, func() { read, s.delivered = s.engine.summary, nil }) {
		return nil
	}
	// NATS may restart at any moment from here on, which the feed then notices.
	f := &feed{shift: s, connection: s.conn().Stats().Reconnects}
	err := checkStream(ctx, s.store, &read)
	if errors.Is(err, errReused) {
		s.restart(err)
	}
	if err != nil {
		return err
	}
	durable, err := s.recreate(ctx, read.Position)
	if err != nil {
		return fmt.Errorf("create durable: %w", err)
	}
	if f.gate, err = s.gateFor(ctx, durable); err != nil {
		return err
	}
	_ = s.problems.clear(ctx, reading) // watch tries again

	ctx, stop := context.WithCancelCause(ctx)
	messages, err := durable.Consume(func(msg jetstream.Msg) {
		if err := f.receive(ctx, msg); err != nil {
			stop(err)
		}
	}, stream.PullLimit(durable, window, int(s.conn().MaxPayload())+4<<20))
	if err != nil {
		stop(nil)
		return err
	}
	defer messages.Stop()
	stop(f.watch(ctx, durable))
	return context.Cause(ctx)
}

// checkStream makes sure that no new event will be given an offset that the
// consumer has read. It returns [errReused] if one may have been already.
func checkStream(ctx context.Context, store *stream.Store, read *summary) error {
	brief, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := store.Info(brief)
	if err != nil {
		return err
	}
	if read.Position > info.State.LastSeq {
		if err := store.Resume(ctx, read.Position); err != nil {
			return err
		}
		if store.Ledger().Last().Events.Missing.Has(read.Position) {
			return errReused // nobody else knew of the loss, and events may have been stored since
		}
	}
	return read.checkPosition(storedEvents{brief, store})
}

func (s *shift) gateFor(ctx context.Context, durable jetstream.Consumer) (*stream.Gate, error) {
	ctx, cancel := context.WithTimeout(ctx, gateTimeout)
	defer cancel()
	return s.store.GateFor(ctx, durable)
}

func (s *shift) recreate(ctx context.Context, position uint64) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	if err := deleteDurable(ctx, s.store, s.config.Name); err != nil {
		return nil, err
	}
	return stream.CreateConsumer(ctx, s.store.JetStream(), s.store.Names().Stream(stream.Name), jetstream.ConsumerConfig{
		Durable:        s.config.Name,
		Description:    s.config.selection().describe(),
		DeliverPolicy:  jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:    position + 1,
		AckPolicy:      jetstream.AckAllPolicy,
		AckWait:        30 * 24 * time.Hour, // retries are ours to make
		MaxAckPending:  window,
		FilterSubjects: s.config.selection().subjects(s.store.Names()),
	})
}

func deleteDurable(ctx context.Context, store *stream.Store, name string) error {
	if err := store.JetStream().DeleteConsumer(ctx, store.Names().Stream(stream.Name), name); !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return err
	}
	return nil
}

// feed is the deliveries of one durable. The shift's lock guards it.
type feed struct {
	*shift
	gate *stream.Gate
	// connection is the number of reconnections before the feed started.
	connection uint64
	received   uint64
	// full is set while a message waits for the engine to want it.
	full bool
}

func (f *feed) reconnected() bool { return f.conn().Stats().Reconnects != f.connection }

func (f *feed) receive(ctx context.Context, msg jetstream.Msg) error {
	meta, err := msg.Metadata()
	if err != nil {
		return err
	}
	if f.reconnected() {
		return errReconnected
	}
	if err := f.gate.Pass(ctx, msg); err != nil {
		return err
	}
	ev, err := admissible(stream.DecodeStored(&jetstream.RawStreamMsg{
		Subject: msg.Subject(), Sequence: meta.Sequence.Stream, Header: msg.Headers(), Data: msg.Data(),
	}))
	if err != nil {
		return err
	}
	wanted := func() bool {
		f.full = !f.engine.hungry()
		return !f.full
	}
	f.when(ctx, wanted, func() {
		if ctx.Err() != nil || meta.Sequence.Consumer != f.received+1 {
			err = errAstray
			return
		}
		f.received, f.delivered = f.received+1, msg
		f.engine.missing = f.store.Ledger().Last().Events.Missing
		f.engine.admit(ev)
	})
	return err
}

// watch returns once the durable has had messages for two heartbeats in which
// none came, or cannot be asked. No later message may come to show such a gap.
func (f *feed) watch(ctx context.Context, durable jetstream.Consumer) error {
	var before uint64
	for suspect := false; ctx.Err() == nil; {
		wait.For(ctx, f.heartbeat())
		if f.reconnected() {
			return errReconnected
		}
		if f.store.Ledger().Last().Problems[f.config.Name] != "" {
			_ = f.problems.clear(ctx, reading) // the next round tries again
		}
		var quiet bool
		f.locked(func() { quiet, before = f.received == before && !f.full, f.received })
		if !quiet {
			suspect = false
			continue
		}
		brief, cancel := context.WithTimeout(ctx, requestTimeout)
		info, err := durable.Info(brief)
		if cancel(); err == nil {
			err = f.gate.Check(info)
		}
		if err != nil {
			return fmt.Errorf("watch durable: %w", err)
		}
		stuck := info.Delivered.Consumer != before || info.NumAckPending > 0 || (info.NumPending > 0 && !info.Paused)
		if stuck && suspect {
			return errAstray
		}
		suspect = stuck
	}
	return nil
}

// replay waits for a replay order and feeds the engine its events.
func (s *shift) replay(ctx context.Context) error {
	var filter stream.Filter
	if !s.when(ctx, func() bool { return s.engine.Replay != 0 }, func() { filter = s.engine.replayFilter() }) {
		return nil
	}
	for ev, err := range s.store.Events(ctx, filter) {
		if unreadable(ev, err) {
			continue
		}
		if err != nil || !s.when(ctx, s.engine.hungry, func() { s.engine.admitReplay(&ev) }) {
			return err
		}
	}
	s.locked(s.engine.endReplay)
	return nil
}

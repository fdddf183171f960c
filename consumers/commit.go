package consumers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bridge/bridge/event"
)

// linger is the least time between commits that nothing waits for.
const linger = 5 * time.Millisecond

// haste is how soon a batch should be stored.
type haste uint8

const (
	atHeartbeat haste = iota
	afterLinger
	atOnce
)

func (b *batch) haste() haste {
	switch {
	case b.urgent:
		return atOnce
	case len(b.rows) > 0 || len(b.lanes) > 0 || b.read > 0:
		return afterLinger
	default:
		return atHeartbeat
	}
}

// commitUntil stores the engine's changes as they come, and at least once a
// heartbeat. After finished is closed it does so one last time.
func (s *shift) commitUntil(ctx context.Context, finished <-chan struct{}) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var last time.Time
	var damaged bool
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-finished:
			return s.commit(ctx)
		case <-s.kick:
		case <-timer.C:
		}
		if wait := time.Until(last.Add(s.patience())); wait > 0 {
			timer.Reset(wait)
			continue
		}
		last = time.Now()
		if err := s.commit(ctx); err != nil {
			return err
		}
		if !damaged {
			err := s.writer.Tidy(ctx)
			if damaged = errors.Is(err, ErrDamaged); damaged {
				s.restart(err) // the next load looks at every replica, and reports what it finds
			} else if err != nil {
				return err
			}
		}
		timer.Reset(0)
	}
}

// patience returns how long after the last commit the next one is due.
func (s *shift) patience() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return [...]time.Duration{atHeartbeat: s.heartbeat(), afterLinger: linger, atOnce: 0}[s.engine.next.haste()]
}

func (s *shift) heartbeat() time.Duration { return s.config.Lease / 5 }

func (s *shift) commit(ctx context.Context) error {
	began := time.Now()
	s.mu.Lock()
	maps.DeleteFunc(s.standbys, func(_ string, heard time.Time) bool { return began.Sub(heard) > 2*s.heartbeat() })
	s.engine.Standbys = slices.Sorted(maps.Keys(s.standbys))
	batch, delivered := s.engine.seal(began), s.delivered
	s.sealed, s.delivered, s.kicked = s.sealed+1, nil, atHeartbeat
	s.mu.Unlock()

	s.quarantine(ctx, batch.conflicts)
	if err := s.writer.Commit(ctx, batch.summary, batch.rows); err != nil {
		return err
	}
	s.progress.committed(s.writer.Entry(), batch)
	s.reused = false // a rewind is stored with the claim
	if s.problems.stops(committing) {
		_ = s.problems.clear(ctx, committing) // the next commit tries again
	}
	orders, err := decodeOrders(s.writer.TakeOrders())
	if err != nil {
		return err
	}
	if delivered != nil {
		_ = delivered.Ack() // follow mends a durable that misses one
	}
	s.locked(func() {
		s.engine.synced(batch)
		s.engine.obey(orders)
		s.renew(ctx, began)
		s.stored++
		s.changed.Broadcast()
	})
	return nil
}

// quarantine records conflicts. A full quarantine does not stop the consumer:
// the event is in the stream, and its fate in the consumer's state.
func (s *shift) quarantine(ctx context.Context, conflicts []event.Quarantined) {
	if s.unkept = append(s.unkept, conflicts...); len(s.unkept) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, s.heartbeat())
	defer cancel()
	for ; len(s.unkept) > 0; s.unkept = s.unkept[1:] {
		if err := s.store.Quarantine(ctx, s.unkept[0]); err != nil {
			s.trouble.report(err)
			s.unkept = s.unkept[:min(len(s.unkept), window)]
			return
		}
	}
}

// renew extends the lease from the time at which a commit began. It ends a
// heartbeat before another copy may take over, to give handlers time to stop.
func (s *shift) renew(ctx context.Context, began time.Time) {
	if s.stored == 0 {
		s.config.Log.Info().Uint64("position", s.engine.Position).Bool("paused", s.engine.Paused).Msg("at work")
	}
	s.leasedUntil = began.Add(s.config.Lease - s.heartbeat())
	s.lapse.Reset(time.Until(s.leasedUntil))
	if s.lease.Err() != nil && s.leased() && !s.stopping {
		s.lease, s.revoke = context.WithCancelCause(ctx)
	}
}

func (s *shift) leased() bool { return time.Now().Before(s.leasedUntil) }

func (s *shift) checkLease() {
	if !s.leased() && s.lease.Err() == nil {
		s.config.Log.Warn().Int("handlers", s.workers).Msg("lease ran out; cancelling handlers until it is renewed")
		s.revoke(errLeaseLost)
	}
}

// listen hears standbys, and operators who want their order obeyed now.
func (s *shift) listen(ctx context.Context) (stop func(), err error) {
	standby, err := s.conn().Subscribe(standbySubject(s.store, s.config.Name), func(msg *nats.Msg) {
		s.locked(func() { s.standbys[string(msg.Data)] = time.Now() })
	})
	if err != nil {
		return nil, err
	}
	wake, err := s.conn().Subscribe(wakeSubject(s.store, s.config.Name), func(msg *nats.Msg) {
		// One commit comes upon the order, and the next stores its effect.
		if found := s.sync(ctx); found && s.sync(ctx) {
			_ = msg.Respond(nil) // the operator does not depend on it
		}
	})
	stop = func() { _, _ = standby.Unsubscribe(), wake.Unsubscribe() }
	if err != nil {
		stop()
	}
	return stop, err
}

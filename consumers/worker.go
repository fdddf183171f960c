package consumers

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/bridge/bridge/event"
)

var errGoexit = errors.New("the handler ended its goroutine")

// stir acts on a change to the engine: it starts workers for the lanes that
// are ready and tells the commit loop. The caller holds the lock.
func (s *shift) stir() {
	for s.workers < s.config.Concurrency {
		l := s.take()
		if l == nil {
			break
		}
		s.workers++
		go s.worker(l)
	}
	if haste := s.engine.next.haste(); haste > s.kicked {
		s.kicked = haste
		signal(s.kick)
	}
}

// mayStart reports whether a handler may start now.
func (s *shift) mayStart(now time.Time) bool {
	return !s.stopping && !s.engine.Paused && now.Before(s.leasedUntil) && s.lease.Err() == nil
}

// take returns a lane to work on. If there is none, it sets the alarm.
func (s *shift) take() *lane {
	now := time.Now()
	if !s.mayStart(now) {
		return nil
	}
	l := s.engine.lanes.Take(now)
	if wake, asleep := s.engine.lanes.NextWake(); l == nil && asleep {
		s.alarm.Reset(wake.Sub(now))
	}
	return l
}

// worker serves lanes, starting with l, as long as one is ready.
func (s *shift) worker(l *lane) {
	defer s.locked(func() {
		if s.workers--; s.workers == 0 && s.stopping {
			s.changed.Broadcast()
		}
	})
	for l != nil {
		s.attempt(l)
		s.locked(func() { l = s.take() })
	}
}

// attempt deals with the first event of a taken lane, and gives the lane up.
func (s *shift) attempt(l *lane) {
	lease, d := s.prepare(l)
	if d == nil {
		return
	}
	sequence, attempt, over := d.Sequence, d.Attempt, false
	d.save = func(ctx context.Context, data []byte) error { return s.checkpoint(ctx, l, data, &over) }
	ctx, cancel := lease, context.CancelFunc(nil)
	if s.config.Timeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, s.config.Timeout)
		defer cancel()
	}

	err := errGoexit
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
			s.config.Log.Error().Uint64("offset", d.Offset).Bytes("stack", debug.Stack()).Msg("handler panicked")
		}
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
			err = fmt.Errorf("timed out after %s: %w", s.config.Timeout, err)
		}
		interrupted, dead := lease.Err() != nil, false
		s.mu.Lock()
		switch over = true; {
		case err == nil:
			s.engine.succeed(l, sequence)
		case interrupted:
			s.engine.rest(l)
		default:
			dead = s.engine.fail(l, err, time.Now())
		}
		s.mu.Unlock()
		if err != nil && !interrupted {
			s.logFailure(&d.Event, attempt, err, dead)
		}
	}()
	result := s.handler(ctx, d)
	if result != nil {
		_ = result.Error() // an error that panics when it is read must do so here
	}
	err = result
}

// checkpoint stores a handler's progress unless its attempt is over, which the
// lock guards. It works for a handler whose own context has ended, so that one
// that is interrupted by a shutdown can still save where it got to.
func (s *shift) checkpoint(ctx context.Context, l *lane, data []byte, over *bool) error {
	late := false
	s.locked(func() {
		if late = *over; !late {
			s.engine.checkpoint(l, data)
		}
	})
	if late {
		return errors.New("the handler has already returned")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.overtime, func() { cancel(context.Cause(s.overtime)) })()
	if !s.sync(ctx) {
		return context.Cause(ctx)
	}
	return nil
}

func (s *shift) logFailure(ev *event.Event, attempt int, err error, dead bool) {
	if _, snoozed := errors.AsType[*SnoozeError](err); snoozed {
		return
	}
	entry, message := s.config.Log.Warn, "handler failed; will retry"
	if dead {
		entry, message = s.config.Log.Error, "event is a dead letter"
	}
	entry().Err(err).Uint64("offset", ev.Offset).Str("id", ev.ID).Int("attempt", attempt).Msg(message)
}

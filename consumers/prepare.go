package consumers

import (
	"context"
	"errors"
	"time"

	"github.com/bridge/bridge/event"
)

// laterBatch is how many later events are compared with a recovered one at a time.
const laterBatch = 1024

// prepare returns what to hand over, and the lease that allows it. If there is
// nothing, it has given up the lane.
func (s *shift) prepare(l *lane) (context.Context, *Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	offset := l.Head().offset
	ev, overtaken, err := s.head(l)
	now := time.Now()
	switch _, gone := errors.AsType[*PermanentError](err); {
	case l.Head().offset != offset: // its event was recovered meanwhile
		s.engine.lanes.Return(l, time.Time{})
	case gone:
		s.logFailure(&event.Event{Offset: offset}, 1, err, s.engine.fail(l, err, now))
	case err != nil:
		if errors.Is(err, errReused) {
			s.restart(err)
		} else if s.lease.Err() == nil {
			s.trouble.report(err)
		}
		s.engine.lanes.Return(l, now.Add(s.heartbeat()))
	case !s.mayStart(now):
		s.engine.lanes.Return(l, time.Time{})
	default:
		return s.lease, s.engine.begin(l, ev, overtaken, now)
	}
	return nil, nil
}

// head returns the first event of a taken lane, and whether it was recovered
// behind a later one. The caller holds the lock, which is let go for each read.
func (s *shift) head(l *lane) (ev *event.Event, overtaken bool, err error) {
	t := *l.Head()
	if ev = t.event; ev == nil {
		s.unlocked(s.config.Lease+requestTimeout, func(source storedEvents) { ev, err = source.at(t.offset) })
		if err != nil || l.Head().offset != t.offset {
			return nil, false, err
		}
		if !s.engine.identify(ev) && t.replay == 0 && s.engine.selects(ev) {
			return nil, false, errReused
		}
	}
	if s.engine.mayBeOvertaken(l, ev) {
		s.unlocked(time.Hour, func(source storedEvents) { overtaken, err = s.findOvertaking(source, l, ev, t.order != 0) })
	}
	return ev, overtaken, err
}

// unlocked lets go of the lock while it reads the store, for as long as the lease lasts.
func (s *shift) unlocked(timeout time.Duration, read func(storedEvents)) {
	ctx, cancel := context.WithTimeout(s.lease, timeout)
	defer cancel()
	s.mu.Unlock()
	defer s.mu.Lock()
	read(storedEvents{ctx, s.store})
}

// findOvertaking looks in the stream for an event that makes a recovered one stale.
func (s *shift) findOvertaking(source storedEvents, l *lane, ev *event.Event, mayBePruned bool) (found bool, err error) {
	var later []event.Event
	compare := func() {
		s.locked(func() { found = s.engine.overtaken(l, ev, later) })
		later = later[:0]
	}
	for other, err := range source.laterOfResource(ev) {
		if err != nil {
			return false, err
		}
		if later = append(later, *other); len(later) == laterBatch {
			compare()
		}
		if found {
			return true, nil
		}
	}
	if compare(); found {
		return true, nil
	}
	// Pruning waits for a first delivery, but not for a retried dead letter or a replay.
	// It is recorded before it happens, and what it removed had been finished.
	if !mayBePruned {
		return false, nil
	}
	recorded, err := s.store.Ledger().Read(source.ctx)
	return err == nil && recorded.Events.Floor > ev.RecoveredFrom+1, err
}

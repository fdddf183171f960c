package storage

import (
	"context"

	"github.com/bridge/bridge/event"
)

// diskCost is the most that storing a body takes. A batch is written twice, and
// the subject and the headers go with it.
func diskCost(body []byte) int64 { return 2 * int64(len(body)+1<<10) }

// AppendAll is that of the store, but refuses before the disk fills.
func (s *Storage) AppendAll(ctx context.Context, events []event.Event) ([]event.Receipt, error) {
	var size int64
	for _, e := range events {
		size += diskCost(e.Body)
	}
	if s.guard != nil {
		if err := s.admit(size); err != nil {
			return nil, err
		}
		defer s.guard.done(size)
	}
	return s.Store.AppendAll(ctx, events)
}

// Quarantine is that of the store, but refuses before the disk fills.
func (s *Storage) Quarantine(ctx context.Context, q event.Quarantined) error {
	if s.guard != nil {
		if err := s.admit(diskCost(q.Body)); err != nil {
			return err
		}
		defer s.guard.done(diskCost(q.Body))
	}
	return s.Store.Quarantine(ctx, q)
}

func (s *Storage) admit(size int64) error {
	// A wedged server would not answer, or would call an unsynced event a duplicate.
	if err := s.wedged.Load(); err != nil {
		return *err
	}
	return s.guard.admit(size)
}

// Ready returns why an event could not be stored now, or nil.
func (s *Storage) Ready(ctx context.Context) error {
	if s.guard != nil {
		if _, err := s.guard.check(); err != nil {
			return err
		}
	}
	if err := s.wedged.Load(); err != nil {
		return *err
	}
	return explain(ctx, s.JetStream(), s.Store.Ready(ctx))
}

// Disk returns the state of the data folder's disk, if this process serves from it.
func (s *Storage) Disk() (disk Disk, embedded bool) {
	if s.guard == nil {
		return Disk{}, false
	}
	disk, _ = s.guard.check()
	return disk, true
}

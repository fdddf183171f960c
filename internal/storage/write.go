package storage

import "context"

// admit is the guard of the store's writes: it refuses before the disk fills.
func (s *Storage) admit(_ context.Context, size int64) (done func(), err error) {
	// A wedged server would not answer.
	if err := s.wedged.Load(); err != nil {
		return nil, *err
	}
	if err := s.guard.admit(size); err != nil {
		return nil, err
	}
	return func() { s.guard.done(size) }, nil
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

package storage

import (
	"cmp"
	"context"
	"sync"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/remoteguard"
)

// protect guards the embedded server's disk, for this process and for all that
// connect to it, and watches the server's health until Close.
func (s *Storage) protect(config *conf.Config, log zerolog.Logger) error {
	s.reserve = &reserve{dir: datadir.Dir(config.DataDir), floor: int64(config.Stream.MinFreeDisk)}
	s.guard = &guard{log: log, measure: s.reserve.measure}
	if _, err := s.guard.measure(); err != nil {
		return err
	}
	s.refillReserve()
	s.guard.update()
	_ = s.Server.CheckFiles() // opens them before the first write; the watcher reports any fault
	s.SetGuard(func(_ context.Context, size int64) (func(), error) { return s.admit(size) })

	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() { s.watch(ctx, log) })
	s.stopWatching = func() {
		cancel()
		watching.Wait()
	}
	return remoteguard.Guard{
		Admit: s.admit,
		Lend: func() (int64, error) {
			room, err := s.reserve.lend(s.Server.DropIndex)
			return room, cmp.Or(err, s.checkServer(log))
		},
		TakeBack: func() {
			s.reserve.takeBack()
			s.refillReserve()
		},
	}.Serve(s.js.Conn())
}

// admit is the guard of the store's writes: it refuses before the disk fills.
func (s *Storage) admit(size int64) (done func(), err error) {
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

// Disk returns the state of the data folder's disk, if this process runs its server.
func (s *Storage) Disk() (disk Disk, embedded bool) {
	if s.guard == nil {
		return Disk{}, false
	}
	disk, _ = s.guard.check()
	return disk, true
}

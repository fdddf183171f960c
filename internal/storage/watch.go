package storage

import (
	"context"
	"fmt"
	"time"

	"github.com/rs/zerolog"
)

const (
	watchInterval = 250 * time.Millisecond
	// restartRoom is enough free disk for NATS to recover and to prune.
	restartRoom = 16 << 20
	// A fault that a restart does not clear is tried less and less often.
	firstRestartPause, longestRestartPause = time.Second, time.Minute
)

// watch looks after the embedded server until ctx ends. NATS never writes again
// once a write has failed, as when another program fills the disk, so watch
// restarts it when there is room, or a prune has borrowed the reserve. It does
// the same if a file that NATS writes to is taken away.
func (s *Storage) watch(ctx context.Context, log zerolog.Logger) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	var restarted time.Time
	var pause time.Duration
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s.Server.Restage()
		disk, _ := s.guard.check()
		if s.checkServer(log) == nil {
			s.refillReserve()
			continue
		}
		due := disk.Free >= min(disk.Floor, restartRoom) && time.Since(restarted) >= pause
		pruneWaits := s.reserve.lent() && time.Since(restarted) >= firstRestartPause
		if !due && !pruneWaits {
			continue
		}
		pause = min(2*pause, longestRestartPause)
		if time.Since(restarted) > 2*longestRestartPause {
			pause = firstRestartPause
		}
		if err := s.Server.Restart(); err != nil {
			log.Error().Err(err).Stringer("retry_in", pause).Msg("could not restart embedded NATS")
		} else {
			_ = s.Server.CheckFiles() // opens them; the next tick reports any fault
			s.wedged.Store(nil)
			log.Info().Msg("restarted embedded NATS")
		}
		restarted = time.Now()
	}
}

// checkServer returns an error if the server needs a restart.
func (s *Storage) checkServer(log zerolog.Logger) error {
	if wedged := s.wedged.Load(); wedged != nil {
		return *wedged
	}
	if err := s.Server.CheckFiles(); err != nil {
		return s.refuseWrites(log, err, "embedded NATS has lost a file that it writes to",
			"what can be read is set aside, and it is restarted. Then run `bridge store repair`")
	}
	if err := s.Server.Health(); err != nil {
		return s.refuseWrites(log, err, "embedded NATS has stopped writing", "it is restarted as soon as the disk has room")
	}
	return nil
}

// refuseWrites makes writes fail until the server is restarted, and returns their error.
func (s *Storage) refuseWrites(log zerolog.Logger, cause error, problem, next string) error {
	wedged := fmt.Errorf("%s: %w", problem, cause)
	if s.wedged.CompareAndSwap(nil, &wedged) {
		log.Error().Err(cause).Msg(problem + "; " + next)
	}
	return wedged
}

func (s *Storage) refillReserve() { s.reserve.refill(s.Server.Size()) }

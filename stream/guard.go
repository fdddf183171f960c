package stream

import (
	"context"

	"github.com/bridge/bridge/internal/remoteguard"
)

// Guard admits a write that takes up to size bytes of disk, or refuses it. The
// writer calls done when the write has ended.
type Guard func(ctx context.Context, size int64) (done func(), err error)

// SetGuard makes every append and quarantine write pass guard. Call it before
// the first write. Without one, a store on a bridge's embedded server asks that
// bridge's guard.
func (s *Store) SetGuard(guard Guard) { s.guard = guard }

func (s *Store) admit(ctx context.Context, size int64) (done func(), err error) {
	if s.guard == nil {
		return remoteguard.Admit(ctx, s.js.Conn(), size)
	}
	return s.guard(ctx, size)
}

// diskCost is the most that storing a body takes. A batch is written twice, and
// the subject and the headers go with it.
func diskCost(body []byte) int64 { return 2 * int64(len(body)+1<<10) }

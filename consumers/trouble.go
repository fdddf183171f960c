package consumers

import (
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// requestTimeout bounds one request to NATS that will be tried again.
const requestTimeout = 3 * time.Second

// trouble logs failures that are being retried, without flooding the log.
type trouble struct {
	log zerolog.Logger

	mu   sync.Mutex
	last time.Time
}

func (t *trouble) report(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.last) > 10*time.Second {
		t.last = time.Now()
		t.log.Warn().Err(err).Msg("NATS request failed; trying again")
	}
}

// signal wakes whoever waits on a channel that has room for one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

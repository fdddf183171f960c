package consumers

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/stream"
)

// reminderInterval is how often a problem that lasts is logged again.
const reminderInterval = 5 * time.Minute

// activity is a part of a consumer's work that can be blocked.
type activity uint8

const (
	// reading includes starting: a consumer has started once it reads events.
	reading activity = iota
	committing
)

// lasting reports whether an error needs an operator, and will not pass by itself.
func lasting(err error) bool { return errors.Is(err, ErrDamaged) || errors.Is(err, stream.ErrRefused) }

// problemReporter tells the log and the ledger why a consumer cannot run.
type problemReporter struct {
	store *stream.Store
	name  string
	log   zerolog.Logger

	mu sync.Mutex
	// problem stops blocked, and was logged at loggedAt.
	problem  string
	blocked  activity
	loggedAt time.Time
}

// set reports a lasting error. Call it again for as long as the error lasts.
func (p *problemReporter) set(ctx context.Context, blocked activity, cause error) {
	p.mu.Lock()
	since := time.Since(p.loggedAt)
	if p.problem == "" || since > reminderInterval || p.problem != cause.Error() && since > requestTimeout {
		p.problem, p.blocked, p.loggedAt = cause.Error(), blocked, time.Now()
		p.log.Error().Err(cause).Msg("consumer cannot run")
	}
	problem := p.problem
	p.mu.Unlock()
	_ = p.record(ctx, problem) // the log has it, and the next call tries again
}

// stops reports whether the last problem that was set stops an activity.
func (p *problemReporter) stops(a activity) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.problem != "" && p.blocked == a
}

// clear says that an activity works. That also ends a problem that another
// instance has recorded.
func (p *problemReporter) clear(ctx context.Context, working activity) error {
	p.mu.Lock()
	problem, blocked := p.problem, p.blocked
	p.mu.Unlock()
	if problem != "" && blocked != working {
		return nil
	}
	if err := p.record(ctx, ""); err != nil || problem == "" {
		return err
	}
	p.log.Info().Msg("consumer is no longer blocked")
	p.mu.Lock()
	defer p.mu.Unlock()
	p.problem = ""
	return nil
}

func (p *problemReporter) record(ctx context.Context, problem string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	recorded, err := p.store.Ledger().Read(ctx)
	if err != nil || recorded.Problems[p.name] == problem {
		return err
	}
	return p.store.Ledger().RecordProblem(ctx, p.name, problem)
}

package consumers

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/wait"
)

// lastCall is how long cancelled handlers get to return at shutdown.
const lastCall = time.Second

// Why a handler's context ended; see [context.Cause].
var (
	errShutdown  = errors.New("the consumer is shutting down")
	errLeaseLost = errors.New("this copy of the consumer has lost its lease")
)

// shift is one copy's time at work: it runs an engine against real NATS and a
// real handler, from claiming the consumer until it stops or is fenced.
type shift struct {
	*candidate
	writer   *journal.Writer
	progress *progressRecorder
	// restart ends the shift as a shutdown would, so that the state is loaded again.
	restart context.CancelCauseFunc
	// overtime ends with the shift, which outlasts Run's context by the grace period.
	overtime context.Context
	// kick tells the commit loop to look at the engine's next batch.
	kick chan struct{}
	// unkept are conflicts that the quarantine has not taken yet.
	unkept []event.Quarantined

	mu sync.Mutex
	// changed is signalled after each commit, and when the last worker ends.
	changed *sync.Cond
	engine  *engine
	// kicked is what the commit loop was last told of the next batch.
	kicked haste
	// sealed and stored count commits.
	sealed, stored uint64
	// delivered is the last message read, until a commit lets it be acknowledged.
	delivered jetstream.Msg
	standbys  map[string]time.Time

	// Handlers start only before leasedUntil. Their context, lease, ends then.
	leasedUntil time.Time
	lease       context.Context
	revoke      context.CancelCauseFunc
	lapse       *time.Timer

	stopping bool
	workers  int
	alarm    *time.Timer // for the next sleeping lane
}

func newShift(c *candidate, e *engine, writer *journal.Writer, progress *progressRecorder) *shift {
	s := &shift{candidate: c, engine: e, writer: writer, progress: progress, kick: make(chan struct{}, 1), standbys: map[string]time.Time{}}
	s.changed = sync.NewCond(&s.mu)
	s.alarm = time.AfterFunc(time.Hour, func() { s.locked(func() {}) })
	s.lapse = time.AfterFunc(time.Hour, func() { s.locked(s.checkLease) })
	writer.Settled = []journal.Table{identityTable, nameTable, dropTable}
	return s
}

// work claims the consumer and runs it until ctx ends, it is fenced, or it must restart.
func (s *shift) work(ctx context.Context) error {
	defer s.alarm.Stop()
	defer s.lapse.Stop()
	overtime, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	s.overtime = overtime
	s.writer.Stalled = func(err error) {
		if s.report(overtime, committing, err); s.conn().IsClosed() {
			end(nats.ErrConnectionClosed)
		}
	}
	s.lease, s.revoke = context.WithCancelCause(overtime)

	active, restart := context.WithCancelCause(ctx)
	defer restart(nil)
	s.restart = restart

	// Listen first: an operator who gets no answer relies on the claim to find the order.
	deafen, err := s.listen(overtime)
	if err != nil {
		return err
	}
	defer deafen()

	var helpers sync.WaitGroup
	helpers.Go(func() { s.persist(active, s.follow, func(err error) { s.report(active, reading, err) }) })
	helpers.Go(func() { s.persist(active, s.replay, s.trouble.report) })
	recordLast := s.startRecording()
	finished := make(chan struct{})
	helpers.Go(func() {
		<-active.Done()
		s.windDown(ctx, recordLast)
		close(finished)
		wait.For(overtime, requestTimeout)
		end(errShutdown)
	})

	err = s.commitUntil(overtime, finished)
	if errors.Is(err, journal.ErrFenced) && s.stored > 0 {
		s.config.Log.Warn().Msg("another copy has taken over")
	}
	end(errLeaseLost)
	restart(nil)
	helpers.Wait()
	if cause := context.Cause(active); errors.Is(cause, errReused) {
		return cause
	}
	return err
}

// startRecording records progress until the function that it returns is called.
// That records the last of it, and tries for a moment only.
func (s *shift) startRecording() (recordLast func()) {
	recording, stop := context.WithCancel(s.overtime)
	var recorder sync.WaitGroup
	recorder.Go(func() { s.progress.run(recording, s.trouble.report) })
	return func() {
		stop()
		recorder.Wait()
		ctx, cancel := context.WithTimeout(s.overtime, lastCall)
		defer cancel()
		if ctx.Err() == nil && s.sync(ctx) {
			_ = s.progress.flushLast(ctx) // an earlier record is true too
		}
	}
}

// windDown starts no more handlers and waits for those that run. When ctx has
// not ended the shift was fenced or restarts, and this copy may not hand their
// events over again while they live.
func (s *shift) windDown(ctx context.Context, recordLast func()) {
	s.locked(func() { s.stopping = true })
	idle := func() bool { return s.workers == 0 }
	s.when(ctx, idle, nil)
	grace, cancel := context.WithTimeout(s.overtime, s.config.Grace)
	defer cancel()
	s.when(grace, idle, nil)
	s.locked(func() { s.revoke(errShutdown) })
	last, cancel := context.WithTimeout(context.Background(), lastCall)
	defer cancel()
	ended := s.when(last, idle, nil)
	// Once the lease is given up the consumer may be removed, and a record would outlive it.
	recordLast()
	if ended {
		s.locked(func() { s.engine.Holder = nil })
	} else {
		s.config.Log.Warn().Msg("a handler ignores its context; the lease is left to run out")
	}
}

// sync waits until every change so far is stored, and reports whether it is.
func (s *shift) sync(ctx context.Context) bool {
	var commit uint64
	s.locked(func() { commit, s.engine.next.urgent = s.sealed+1, true })
	return s.when(ctx, func() bool { return s.stored >= commit }, nil)
}

// locked runs f under the lock and acts on what it changed.
func (s *shift) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	s.stir()
}

// when waits until ready holds and then runs f, if any, like [shift.locked]. It
// returns false if ctx ends first.
func (s *shift) when(ctx context.Context, ready func() bool, f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !ready() {
		defer context.AfterFunc(ctx, func() { s.locked(s.changed.Broadcast) })()
		for ; !ready(); s.changed.Wait() {
			if ctx.Err() != nil {
				return false
			}
		}
	}
	if f != nil {
		f()
		s.stir()
	}
	return true
}

package integrity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/wait"
	"github.com/bridge/bridge/stream"
)

const (
	auditInterval = time.Second
	// auditTimeout leaves time to read the headers of a large gap on two replicas.
	auditTimeout = 30 * time.Second
	// A loss that grows is logged at most every logInterval, and one that stays
	// every remindInterval.
	logInterval, remindInterval = 10 * time.Second, time.Hour

	// The background check reads slowChunk bytes a second. Between two passes it
	// rests restFactor times as long as the last took, within bounds.
	slowChunk              = 8 << 20
	restFactor             = 30
	firstRest              = 5 * time.Second
	shortestRest, longRest = 30 * time.Second, 24 * time.Hour
)

// Watcher looks after a store while a bridge serves it. Any number may watch one store.
type Watcher struct {
	Store *stream.Store
	Log   zerolog.Logger
	// Scrub, if set, checks the embedded server's files and sets damaged ones aside.
	// It calls pause after it has read so many bytes.
	Scrub func(ctx context.Context, pause func(bytes int)) error

	// audited is the ledger at the last audit that succeeded.
	audited *ledger.State
	// logged is what the log last said is wrong, and loggedAt when.
	logged   []string
	loggedAt time.Time
	failure  string
}

// Audit compares the store's counts with the ledger once, and logs what is wrong.
// Do not call it beside [Watcher.KeepAuditing].
func (w *Watcher) Audit(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, auditTimeout)
	defer cancel()
	err := w.audit(ctx)
	// Other failures are outages, which readiness reports.
	if errors.Is(err, stream.ErrUndecided) && err.Error() != w.failure {
		w.failure = err.Error()
		w.Log.Error().Err(err).Msg("messages may be lost, and consumers wait; bring that server back, or give them up with `bridge store repair --accept`")
	}
	w.logChanges()
}

func (w *Watcher) audit(ctx context.Context) error {
	state, err := w.Store.Ledger().Read(ctx)
	if err != nil {
		return err
	}
	before, first := w.audited, w.audited == nil
	if first {
		before = state
	}
	if err := errors.Join(w.Store.Audit(ctx), w.Store.RecordMarks(ctx)); err != nil {
		return err
	}
	if first && w.Store.LedgerWasLost() || before.Events.Floor != 0 && state.Events.Floor == 0 && before.Events.Mark != 0 {
		w.Log.Error().Str("stream", stream.LedgerName).
			Msg("the ledger is gone, and a new one has been started; gaps that were repaired, accepted or skipped count as lost again")
	}
	after := w.Store.Ledger().Last()
	if first || !slices.Equal(after.Events.Missing, before.Events.Missing) {
		if err := attribute(ctx, w.Store, before); err != nil {
			return err
		}
	}
	// Positions are taken from before the audit, which shows that all was whole then.
	audited := *after
	audited.Progress = state.Progress
	w.audited = &audited
	return w.Store.Ledger().Compact(ctx)
}

// KeepAuditing calls [Watcher.Audit] every second until ctx ends.
func (w *Watcher) KeepAuditing(ctx context.Context) {
	for wait.For(ctx, auditInterval) {
		w.Audit(ctx)
	}
}

func (w *Watcher) logChanges() {
	state := w.Store.Ledger().Last()
	losses, short := state.Losses(), shortReplicas(state)
	wrong := slices.Clone(losses)
	for _, f := range short {
		wrong = append(wrong, f.Detail)
	}
	wait := remindInterval
	if len(wrong) != len(w.logged) {
		wait = 0
	} else if !slices.Equal(wrong, w.logged) {
		wait = logInterval
	}
	if time.Since(w.loggedAt) < wait {
		return
	}
	for _, loss := range losses {
		w.Log.Error().Str("error", loss).Msg("the store has lost what it had acknowledged; run `bridge store check`, then `bridge store repair`")
	}
	for _, f := range short {
		w.Log.Error().Str("error", f.Detail).Str("server", f.Server).Msg(ReplicaAdvice)
	}
	if len(wrong) == 0 && len(w.logged) > 0 {
		w.Log.Info().Msg("the store is whole again")
	}
	w.logged, w.loggedAt = wrong, time.Now()
}

// KeepChecking reads the whole store slowly, again and again, until ctx ends. That
// finds the messages that NATS counts but can no longer read.
func (w *Watcher) KeepChecking(ctx context.Context) {
	for rest := firstRest; wait.For(ctx, rest); {
		began := time.Now()
		err := w.checkSlowly(ctx)
		rest = min(max(restFactor*time.Since(began), shortestRest), longRest)
		if err != nil && ctx.Err() == nil {
			rest = max(shortestRest, time.Since(began))
			w.Log.Warn().Err(err).Msg("the background check of the store did not finish; it will start again")
		}
	}
}

func (w *Watcher) checkSlowly(ctx context.Context) error {
	// The files come first: when NATS reads a damaged one, it may cut it short.
	if w.Scrub != nil {
		pause := func(bytes int) { wait.For(ctx, time.Duration(bytes)*time.Second/slowChunk) }
		if err := w.Scrub(ctx, pause); err != nil {
			return err
		}
	}
	c := &checker{store: w.Store, chunk: slowChunk, pause: time.Second}
	err := c.run(ctx)
	for _, f := range c.found {
		if f.Kind != KindConsumer || w.Store.Ledger().Last().Problems[f.Consumer] != "" {
			continue
		}
		w.Log.Error().Str("consumer", f.Consumer).Str("error", f.Detail).Msg("a consumer's state is damaged; run `bridge store repair`")
		if recordErr := w.Store.Ledger().RecordProblem(ctx, f.Consumer, strings.TrimPrefix(f.Detail, "consumer "+f.Consumer+": ")); recordErr != nil {
			err = errors.Join(err, fmt.Errorf("consumer %s: %w", f.Consumer, recordErr))
		}
	}
	return err
}

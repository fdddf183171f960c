package consumers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/served"
	"github.com/bridge/bridge/internal/wait"
	"github.com/bridge/bridge/stream"
)

// recheckInterval is how often damaged state is read again although nothing seems
// to have changed, as a server that comes back may have what was missing.
const recheckInterval = 30 * time.Second

// Run runs a consumer until ctx ends, then gives running handlers the grace
// period, stores their outcomes and returns nil. Of several copies with one
// name, in any processes, one works and the others stand by.
//
// It rides out a NATS outage of any length. If its state is damaged, or NATS
// refuses it something, it logs an error, shows as blocked in its [Status], and
// carries on once that is put right. It returns an error only for a bad config, a
// closed store, or state that a later version has written.
func Run(ctx context.Context, store *stream.Store, config Config, handler Handler) error {
	if err := config.Validate(); err != nil {
		return err
	}
	if handler == nil {
		return fmt.Errorf("consumer %s has no handler", config.Name)
	}
	config = config.withDefaults()
	config.Log = config.Log.With().Str("consumer", config.Name).Logger()
	c := &candidate{store: store, config: config, handler: handler, trouble: trouble{log: config.Log}}
	c.problems = problemReporter{store: store, name: config.Name, log: config.Log}
	defer warnOfUnservedSources(ctx, store, config)()
	for {
		err := c.try(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, journal.ErrFormat):
			return fmt.Errorf("consumer %s: %w", config.Name, err)
		case store.JetStream().Conn().IsClosed():
			return fmt.Errorf("consumer %s: %w", config.Name, nats.ErrConnectionClosed)
		case errors.Is(err, errReused):
			c.reused = true
		case err != nil && !errors.Is(err, journal.ErrFenced):
			c.report(ctx, reading, err)
		}
		wait.For(ctx, min(config.Lease/10, 250*time.Millisecond))
	}
}

// warnOfUnservedSources looks in the background, since a misspelt source would
// otherwise only ever be quiet.
func warnOfUnservedSources(ctx context.Context, store *stream.Store, config Config) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var group sync.WaitGroup
	for _, source := range config.Sources {
		group.Go(func() {
			if served.ByNobody(ctx, store, source) {
				config.Log.Warn().Str("source", source).Msg("no running bridge serves this source; check its name against the bridge's config")
			}
		})
	}
	return func() {
		cancel()
		group.Wait()
	}
}

// Create makes a consumer known without running it, so that it is listed and
// retention waits for it. It leaves an existing consumer as it is, and returns
// [ErrDamaged] if that one's state is gone. [Run] needs no call to Create.
func Create(ctx context.Context, store *stream.Store, config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	c, err := openOrCreate(ctx, store, config.Name)
	if err != nil {
		return err
	}
	if head, err := c.journal.Head(ctx); err != nil || head.Entry != 0 {
		return err
	}
	s, writer, err := c.load(ctx, unlessKnown)
	if err != nil || writer.Entry() != 0 {
		return err
	}
	s.selection = config.withDefaults().selection()
	first, _ := json.Marshal(s.summary) // cannot fail
	switch err := writer.Commit(ctx, first, nil); {
	case errors.Is(err, journal.ErrFenced):
		return nil
	case err != nil:
		return err
	}
	return recordProgress(ctx, store, config.Name, ledger.Progress{Entry: writer.Entry(), Summary: first})
}

// openOrCreate returns a consumer that has a journal with the replicas of the
// events. It never creates one in place of a journal that is gone.
func openOrCreate(ctx context.Context, store *stream.Store, name string) (c *Consumer, err error) {
	c = &Consumer{store: store, name: name}
	c.journal, err = journal.Open(ctx, store.JetStream(), name)
	if errors.Is(err, journal.ErrMissing) {
		// While a restore has the store closed, the ledger may be missing too.
		if _, err = store.Info(ctx); err == nil {
			err = noteEarlierRun(ctx, store, name)
		}
		if err == nil {
			_, err = c.read(ctx)
		}
	}
	if err == nil && (c.journal == nil || c.journal.Replicas() < store.Replicas()) {
		c.journal, err = journal.Create(ctx, store.JetStream(), name, store.Replicas())
	}
	return c, err
}

// candidate is one copy of a consumer.
type candidate struct {
	store    *stream.Store
	config   Config
	handler  Handler
	trouble  trouble
	problems problemReporter

	// renewal is the last one seen of another copy's lease, and seenAt is when.
	renewal, seenAt time.Time
	// damage is what the last load found, at damageAt, in a log whose last entry
	// was stored at damagedHead.
	damage                error
	damageAt, damagedHead time.Time
	// reused means that the last shift ended with [errReused].
	reused bool
}

// report logs an error that will be retried, and records one that lasts.
func (c *candidate) report(ctx context.Context, failed activity, err error) {
	if lasting(err) {
		c.problems.set(ctx, failed, err)
	} else {
		c.trouble.report(err)
	}
}

// try works a shift if no other copy is at work.
func (c *candidate) try(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := openOrCreate(brief, c.store, c.config.Name)
	if err != nil {
		return err
	}
	j := consumer.journal
	last, head, err := lastSummary(brief, j)
	if err != nil {
		return consumer.explain(brief, err)
	}
	if c.mustStandBy(last.Holder, head.StoredAt, j.OpenedAt()) {
		if c.problems.stops(reading) {
			_ = c.problems.clear(brief, reading) // the next try does this again
		}
		return c.conn().Publish(standbySubject(c.store, c.config.Name), []byte(processName()))
	}

	if c.damage != nil && head.StoredAt.Equal(c.damagedHead) && time.Since(c.damageAt) < recheckInterval {
		return c.damage
	}
	stored, writer, err := consumer.load(ctx, everyReplica)
	if c.damage = nil; errors.Is(err, ErrDamaged) {
		c.damage, c.damageAt, c.damagedHead = err, time.Now(), head.StoredAt
	}
	if err != nil {
		return err
	}
	// If the journal has moved since the lease was judged, its holder is alive.
	if now, err := j.Head(ctx); err != nil || !now.StoredAt.Equal(head.StoredAt) {
		return err
	}
	progress := newProgressRecorder(c.store, c.config.Name, stored.tables)
	engine, err := c.recover(ctx, stored)
	if err != nil {
		return err
	}
	c.renewal = time.Time{}
	return newShift(c, engine, writer, progress).work(ctx)
}

func (c *candidate) mustStandBy(h *holder, renewal, serverNow time.Time) bool {
	if !h.alive(c.conn(), serverNow.Sub(renewal)) {
		return false
	}
	if c.renewal.IsZero() {
		c.config.Log.Info().Str("holder", h.Name).Msg("standing by")
	}
	if !renewal.Equal(c.renewal) {
		c.renewal, c.seenAt = renewal, time.Now()
	}
	return time.Since(c.seenAt) < h.Lease // in case the server's clock was set back
}

// alive reports whether a holder that last renewed its lease so long ago may
// still be at work.
func (h *holder) alive(conn *nats.Conn, silence time.Duration) bool {
	if h == nil {
		return false
	}
	server := conn.ConnectedServerName()
	replaced := h.Server != "" && server != "" && server != h.Server && conn.ConnectedClusterName() == ""
	return silence < h.Lease && !replaced
}

// recover returns an engine that is ready to claim the consumer.
func (c *candidate) recover(ctx context.Context, stored state) (*engine, error) {
	rewound, err := c.rewindIfReused(ctx, &stored)
	if err != nil {
		return nil, err
	}
	if wanted := c.config.selection(); len(stored.Sources) > 0 && (!stored.sameEvents(wanted) || stored.Mode != wanted.Mode) {
		c.config.Log.Warn().Interface("was", stored.selection).Interface("now", wanted).
			Msg("selection changed; stored events that were not selected before will be handed over, and none twice")
	}
	e := newEngine(stored, c.config, time.Now())
	e.next.rows, e.missing = rewound, c.store.Ledger().Last().Events.Missing
	if err := e.recover(storedEvents{ctx, c.store}, time.Now()); err != nil {
		return nil, err
	}
	e.Holder = &holder{Name: processName(), Lease: c.config.Lease}
	if c.conn().Opts.InProcessServer != nil {
		e.Holder.Server = c.conn().ConnectedServerName()
	}
	return e, nil
}

// rewindIfReused returns the rows that a rewind has changed, if one is needed.
func (c *candidate) rewindIfReused(ctx context.Context, stored *state) (journal.Rows, error) {
	if err := checkStream(ctx, c.store, &stored.summary); errors.Is(err, errReused) {
		c.reused = true
	} else if err != nil || !c.reused {
		return nil, err
	}
	position := stored.Position
	lost, rows, err := stored.rewind(storedEvents{ctx, c.store})
	if err == nil {
		c.config.Log.Error().Uint64("position", position).Stringer("unfinished_and_lost", lost).
			Msg("the stream has lost its newest events; reading it again, so as to skip no event that has one of their offsets")
	}
	return rows, err
}

func (c *candidate) conn() *nats.Conn { return c.store.JetStream().Conn() }

func processName() string {
	host, _ := os.Hostname() // the name is only for display
	return fmt.Sprintf("%s:%d", host, os.Getpid())
}

// Copies and operators reach the copy at work on these. No stream stores them.
func standbySubject(store *stream.Store, name string) string {
	return store.Names().Subject("bridge.standby." + name)
}

func wakeSubject(store *stream.Store, name string) string {
	return store.Names().Subject("bridge.wake." + name)
}

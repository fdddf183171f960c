package consumers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/stream"
)

// errAhead means that the events were replaced but the consumer's state was not.
var errAhead = errors.New("its state is ahead of the stream")

// Run runs a consumer until ctx ends, then gives running handlers the grace
// period, stores their outcomes and returns nil. Of several copies with one
// name, in any processes, one works and the others stand by.
//
// It rides out a NATS outage of any length. It returns an error only for a bad
// config, a closed store, or stored state that it cannot go on from.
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
	for {
		err := c.try(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, journal.ErrFormat), errors.Is(err, errAhead):
			return fmt.Errorf("consumer %s: %w", config.Name, err)
		case store.JetStream().Conn().IsClosed():
			return fmt.Errorf("consumer %s: %w", config.Name, nats.ErrConnectionClosed)
		case err != nil && !errors.Is(err, journal.ErrFenced):
			c.trouble.report(err)
		}
		sleep(ctx, min(config.Lease/10, 250*time.Millisecond))
	}
}

// Create makes a consumer known without running it, so that it is listed and
// retention waits for it. It leaves an existing consumer as it is. [Run] needs
// no call to Create.
func Create(ctx context.Context, store *stream.Store, config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	j, err := journal.Create(ctx, store.JetStream(), config.Name, store.Replicas())
	if err != nil {
		return err
	}
	if head, err := j.Head(ctx); err != nil || head.Summary != nil {
		return err
	}
	stored, writer, err := j.Load(ctx, nameTable)
	if err != nil || stored.Summary != nil {
		return err
	}
	first, _ := json.Marshal(summary{selection: config.withDefaults().selection()}) // cannot fail
	if err := writer.Commit(ctx, first, nil); !errors.Is(err, journal.ErrFenced) {
		return err
	}
	return nil
}

// candidate is one copy of a consumer.
type candidate struct {
	store   *stream.Store
	config  Config
	handler Handler
	trouble trouble

	// renewal is the last one seen of another copy's lease, and seenAt is when.
	renewal, seenAt time.Time
}

// try works a shift if no other copy is at work.
func (c *candidate) try(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	j, err := journal.Create(brief, c.store.JetStream(), c.config.Name, c.store.Replicas())
	if err != nil {
		return err
	}
	head, err := j.Head(brief)
	if err != nil {
		return err
	}
	last, err := decode[summary](head.Summary)
	if err != nil {
		return err
	}
	if c.mustStandBy(last.Holder, head.StoredAt, j.OpenedAt()) {
		return c.conn().Publish(standbySubject(c.store, c.config.Name), []byte(processName()))
	}

	stored, writer, err := j.Load(ctx, nameTable)
	if err != nil {
		return err
	}
	// If the journal has moved since the lease was judged, its holder is alive.
	if now, err := j.Head(ctx); err != nil || !now.StoredAt.Equal(head.StoredAt) {
		return err
	}
	engine, err := c.recover(ctx, stored)
	if err != nil {
		return err
	}
	c.renewal = time.Time{}
	return newShift(c, engine, writer).work(ctx)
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
func (c *candidate) recover(ctx context.Context, stored *journal.State) (*engine, error) {
	state, err := decodeState(stored)
	if err != nil {
		return nil, err
	}
	info, err := c.store.Info(ctx)
	if err != nil {
		return nil, err
	}
	if state.Position > info.State.LastSeq {
		return nil, fmt.Errorf("%w: it has read offset %d and %s ends at %d, so it would skip new events; "+
			"restore the events, or start afresh with `bridge consumers remove %s`",
			errAhead, state.Position, stream.Name, info.State.LastSeq, c.config.Name)
	}
	if wanted := c.config.selection(); stored.Summary != nil && (!state.sameEvents(wanted) || state.Mode != wanted.Mode) {
		c.config.Log.Warn().Interface("was", state.selection).Interface("now", wanted).
			Msg("selection changed; stored events that were not selected before will be handed over, and none twice")
	}
	e := newEngine(state, c.config, time.Now())
	if err := e.recover(storedEvents{ctx, c.store}, time.Now()); err != nil {
		return nil, err
	}
	e.Holder = &holder{Name: processName(), Lease: c.config.Lease}
	if c.conn().Opts.InProcessServer != nil {
		e.Holder.Server = c.conn().ConnectedServerName()
	}
	return e, nil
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

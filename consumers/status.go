package consumers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/commit"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/stream"
)

// Status says how a consumer is doing.
type Status struct {
	Name    string
	Sources []string
	Types   event.Types
	Mode    Mode

	// Running is whether a copy holds the lease, which it does when paused too.
	// Holder and Standbys are then the copies, each as host:pid.
	Running  bool
	Holder   string
	Standbys []string
	Paused   bool
	// Replaying is whether a replay has events left to read.
	Replaying bool
	// Problem says why the consumer cannot run until an operator acts, or is empty.
	Problem string

	// Position is the last offset that the consumer has read.
	Position uint64
	// Lag is the number of unfinished events. Those that the consumer has not
	// read yet count whatever their type.
	Lag uint64
	// OldestWaiting is when the oldest of them was received, or zero.
	OldestWaiting time.Time
	// Retrying is the number of events that have failed and will be tried again.
	Retrying uint64
	// Dead is the number of dead letters.
	Dead uint64
	// Missed is the number of events that the store has lost and that the consumer
	// is not known to have finished. Some may be events that it does not select.
	Missed uint64

	// These count from the consumer's first start: handlers that succeeded,
	// attempts that failed, events dropped as stale, and those dropped as a
	// [Repeat], [Duplicate] or [Conflict].
	Handled, Failed, Stale, Repeats uint64
}

// Activity returns "blocked", "paused", "running" or "stopped".
func (s Status) Activity() string {
	switch {
	case s.Problem != "":
		return "blocked"
	case s.Paused:
		return "paused"
	case s.Running:
		return "running"
	default:
		return "stopped"
	}
}

// List returns the status of every consumer, by name.
func List(ctx context.Context, store *stream.Store) ([]Status, error) {
	all, err := All(ctx, store)
	if err != nil {
		return nil, err
	}
	var list []Status
	for _, c := range all {
		switch status, err := c.status(ctx); {
		case err == nil:
			list = append(list, status)
		case !errors.Is(err, jetstream.ErrStreamNotFound): // removed just now
			return nil, fmt.Errorf("consumer %s: %w", c.name, err)
		}
	}
	return list, nil
}

// Status takes a few small requests, however large the store.
func (c *Consumer) Status(ctx context.Context) (Status, error) {
	fresh, err := Open(ctx, c.store, c.name) // for the server's time
	if err != nil {
		return Status{}, err
	}
	return fresh.status(ctx)
}

func (c *Consumer) status(ctx context.Context) (Status, error) {
	// The durable is asked first. An event that moves from its count to the
	// summary's meanwhile is then counted twice, and never missed.
	durable, err := c.store.JetStream().Consumer(ctx, c.store.Names().Stream(stream.Name), c.name)
	if err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return Status{}, fmt.Errorf("read durable: %w", err)
	}
	recorded, err := c.store.Ledger().Read(ctx)
	if err != nil {
		return Status{}, err
	}
	s, silence, err := c.overview(ctx, recorded)
	problem := recorded.Problems[c.name]
	if errors.Is(err, ErrDamaged) {
		problem = cmp.Or(problem, err.Error())
	} else if err != nil {
		return Status{}, err
	}
	status := Status{
		Name: c.name, Sources: s.Sources, Types: s.Types, Mode: s.Mode,
		Paused: s.Paused, Replaying: s.Replay != 0, Problem: problem, Missed: recorded.Missed(c.name).Count(),
		Position: s.Position, Lag: s.Tasks, Retrying: s.Retrying, Dead: s.Dead,
		Handled: s.Handled, Failed: s.Failed, Stale: s.Stale, Repeats: s.Repeats,
	}
	if s.Holder.alive(c.store.JetStream().Conn(), silence) {
		status.Running, status.Holder, status.Standbys = true, s.Holder.Name, s.Standbys
	}
	for _, o := range s.pending() {
		status.expect(o)
	}

	unread, next, err := c.unread(ctx, s.summary, durable)
	if errors.Is(err, stream.ErrRefused) { // the account has no room for a reader that counts
		unread, err = 1, nil
	}
	if err != nil {
		return Status{}, err
	}
	status.Lag += unread
	if oldest := cmp.Or(s.Oldest, next); oldest != 0 {
		if ev, err := (storedEvents{ctx, c.store}).at(oldest); err == nil {
			status.OldestWaiting = ev.ReceivedAt
		}
	}
	return status, nil
}

// expect shows the effect of an order that is not obeyed yet.
func (s *Status) expect(o order) {
	switch o.Verb {
	case verbPause, verbResume:
		s.Paused = o.Verb == verbPause
	case verbRetry:
		s.Lag += o.Count
		s.Dead -= min(s.Dead, o.Count)
	case verbDrop:
		s.Dead -= min(s.Dead, o.Count)
	case verbReplay:
		s.Replaying = true
	}
}

// overview returns the result of [glance], and how long ago the last entry was
// stored. With [ErrDamaged] it returns the newest summary that is left.
func (c *Consumer) overview(ctx context.Context, recorded *ledger.State) (s state, silence time.Duration, err error) {
	var head journal.Head
	if c.journal == nil {
		err = checkNeverRan(recorded, c.name)
	} else if s, head, err = glance(ctx, c.journal); err == nil {
		err = checkEntry(recorded, c.name, head.Entry)
	}
	if progress := recorded.Progress[c.name]; head.Entry < progress.Entry {
		s.summary, _ = decode[summary](progress.Summary) // it is only for display
		s.Holder = nil
	}
	if s.Holder != nil {
		silence = c.journal.OpenedAt().Sub(head.StoredAt)
	}
	return s, silence, c.explain(ctx, err)
}

func lastSummary(ctx context.Context, j *journal.Journal) (s summary, head journal.Head, err error) {
	if head, err = j.Head(ctx); err == nil {
		s, err = decode[summary](head.Summary)
	}
	return s, head, err
}

// glance returns the last entry with its summary, and the orders if any is pending.
func glance(ctx context.Context, j *journal.Journal) (s state, head journal.Head, err error) {
	if s.summary, head, err = lastSummary(ctx, j); err != nil {
		return s, head, err
	}
	stored, _, err := j.LastOrder(ctx)
	if err != nil {
		return s, head, err
	}
	switch last, err := decode[order](stored); {
	case err != nil || last.Number == s.Obeyed:
		return s, head, err
	case last.Number < s.Obeyed:
		return s, head, missingOrder(s.Obeyed)
	}
	orders, err := j.Orders(ctx)
	if err == nil {
		s.orders, err = decodeOrders(orders)
	}
	return s, head, err
}

// unread counts the events of the consumer's sources after its position, and
// returns the offset of the first.
func (c *Consumer) unread(ctx context.Context, s summary, durable jetstream.Consumer) (count, next uint64, err error) {
	// Counting is slow on a large stream, so the durable's count is used if it is
	// for this selection. It can be high after a crash, and 0 just after a start.
	var info *jetstream.ConsumerInfo
	if durable != nil {
		info = durable.CachedInfo()
		count = info.NumPending + uint64(info.NumAckPending)
	}
	usable := info != nil && info.Config.Description == s.describe() && slices.Equal(info.Config.FilterSubjects, s.subjects(c.store.Names()))
	among := uint64(math.MaxUint64)
	if usable && count == 0 && info.TimeStamp.Sub(info.Created) > requestTimeout {
		among = commit.MaxBatch // it learns of an event a moment after the sender does
	}
	next, last, err := c.nextUnread(ctx, s, among)
	if next == 0 {
		return 0, 0, err
	}
	if usable {
		return max(1, min(count, max(last, next)-next+1)), next, nil
	}
	js := c.store.JetStream()
	counter, err := stream.CreateConsumer(ctx, js, c.store.Names().Stream(stream.Name), jetstream.ConsumerConfig{
		FilterSubjects: s.subjects(c.store.Names()), DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: next,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1,
	})
	if err != nil {
		return 0, next, fmt.Errorf("count unread events: %w", err)
	}
	_ = js.DeleteConsumer(ctx, c.store.Names().Stream(stream.Name), counter.CachedInfo().Name) // else it expires
	// The leader has shown that there is one, which a replica may not have yet.
	return max(1, counter.CachedInfo().NumPending), next, nil
}

// nextUnread returns the first offset of the consumer's sources after its
// position among so many of the newest events, or 0, and the stream's last offset.
func (c *Consumer) nextUnread(ctx context.Context, s summary, among uint64) (next, last uint64, err error) {
	events, err := c.store.JetStream().Stream(ctx, c.store.Names().Stream(stream.Name))
	if err != nil {
		return 0, 0, fmt.Errorf("open stream %s: %w", c.store.Names().Stream(stream.Name), err)
	}
	last = events.CachedInfo().State.LastSeq
	after := max(s.Position, last-min(last, among))
	for _, subject := range s.subjects(c.store.Names()) {
		switch msg, err := events.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(subject)); {
		case errors.Is(err, jetstream.ErrMsgNotFound):
		case err != nil:
			return 0, 0, fmt.Errorf("find the next event: %w", err)
		case next == 0 || msg.Sequence < next:
			next = msg.Sequence
		}
	}
	return next, last, nil
}

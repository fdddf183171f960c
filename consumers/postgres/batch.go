package postgres

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/internal/inbox"
)

// Statement is one SQL statement and its parameters.
type Statement struct {
	SQL  string
	Args []any
}

// BatchHandler returns an event's writes. It may be called more than once, and
// for an event that turns out to be applied already, so it must do nothing else.
type BatchHandler func(d *consumers.Delivery) ([]Statement, error)

// BatchInbox keeps the promises of [Inbox] and is faster, because events that
// wait at the same moment share a transaction. If a shared transaction fails or
// is slow, each of its events runs alone, so only an event's own statements can
// fail it.
func BatchInbox(pool *pgxpool.Pool, handle BatchHandler) consumers.Handler {
	return withTables(pool, []tables{inboxTables}, (&batcher{pool: pool, handle: handle}).apply)
}

const (
	// patience is how long an event waits for others before it runs alone.
	patience = 250 * time.Millisecond
	// sharedLimit makes the server give up on a slow statement well before that,
	// and free the locks that the events will need.
	sharedLimit = `SET LOCAL statement_timeout = '100ms'`
	// sharedTimeout ends a shared transaction on a connection that is silent.
	sharedTimeout = 5 * time.Second
)

// batcher runs one shared transaction at a time, of all the events that came
// while the last one ran.
type batcher struct {
	pool   *pgxpool.Pool
	handle BatchHandler

	mu      sync.Mutex
	waiting []*member
	running bool
}

type member struct {
	delivery *consumers.Delivery
	record   inbox.Record
	writes   []Statement
	// finished says whether the shared transaction settled the event.
	finished chan bool
}

func (b *batcher) apply(ctx context.Context, d *consumers.Delivery) error {
	// An event that has failed before would probably spoil another transaction.
	if d.Attempt <= 1 && b.share(ctx, d) {
		return nil
	}
	// This is safe even if the shared transaction committed or still runs: the
	// event is then recorded, or its resource is locked.
	return applyAlone(ctx, b.pool, d, func(_ pgx.Tx, d *consumers.Delivery) ([]Statement, error) { return b.handle(d) })
}

// share reports whether a shared transaction settled the event.
func (b *batcher) share(ctx context.Context, d *consumers.Delivery) bool {
	writes, err := b.handle(d)
	if err != nil || ctx.Err() != nil {
		return false
	}
	m := &member{delivery: d, record: inbox.RecordOf(d), writes: writes, finished: make(chan bool, 1)}
	if !b.join(m) {
		return false
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case finished := <-m.finished:
		return finished
	case <-timer.C:
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = slices.DeleteFunc(b.waiting, func(other *member) bool { return other == m })
	return false
}

// join refuses a second event of a resource, since a lock does not keep out its own holder.
func (b *batcher) join(m *member) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if slices.ContainsFunc(b.waiting, func(other *member) bool { return other.record.ResourceKey == m.record.ResourceKey }) {
		return false
	}
	b.waiting = append(b.waiting, m)
	if !b.running {
		b.running = true
		go b.drain()
	}
	return true
}

func (b *batcher) drain() {
	for group := b.take(); len(group) > 0; group = b.take() {
		finished := b.commit(group)
		for i, m := range group {
			m.finished <- finished != nil && finished[i]
		}
	}
}

func (b *batcher) take() []*member {
	// The workers that the last commit freed get a turn to come back. Otherwise
	// they split into two groups for good, and pay for two commits.
	runtime.Gosched()
	runtime.Gosched()
	b.mu.Lock()
	defer b.mu.Unlock()
	group := b.waiting
	b.waiting, b.running = nil, len(group) > 0
	return group
}

// commit returns which members it settled, or nil if it failed. The cause is
// dropped: the member that it belongs to meets it again, alone.
func (b *batcher) commit(group []*member) []bool {
	defer func() { _ = recover() }() // A parameter's own encoding method may panic.
	ctx, cancel := context.WithTimeout(context.Background(), sharedTimeout)
	defer cancel()
	conn, err := b.pool.Acquire(ctx)
	if err != nil {
		return nil
	}
	tx := transaction{conn: conn}
	defer tx.close(ctx)

	records := make([]inbox.Record, len(group))
	for i, m := range group {
		records[i] = m.record
	}
	claims, err := tx.begin(ctx, records, sharedLimit)
	if err != nil {
		return nil
	}
	finished, admitted := make([]bool, len(group)), records[:0]
	var writes []Statement
	for i, m := range group {
		if !claims[i].locked {
			continue
		}
		// A delivery that comes back changed needs its writes made again.
		switch inbox.Admit(m.delivery, claims[i].History) {
		case m.delivery:
			admitted, writes = append(admitted, m.record), append(writes, m.writes...)
			finished[i] = true
		case nil:
			finished[i] = true
		}
	}
	if tx.commit(ctx, admitted, writes) != nil {
		return nil
	}
	return finished
}

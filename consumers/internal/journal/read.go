package journal

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/stream"
)

// maxFruitlessPasses is how often a read looks again for a head that a scan does not bring.
const maxFruitlessPasses = 3

// State is a journal as it was after one commit.
type State struct {
	// Entry is 0, and Summary nil, if nothing was ever committed.
	Entry   uint64
	Summary json.RawMessage
	Tables  Tables
	// Orders are all that were ever given, oldest first.
	Orders []json.RawMessage
}

// Read returns the summary, the orders and the rows of the given shards, or
// [ErrDamaged] if the log or one of those shards has lost a message.
func (j *Journal) Read(ctx context.Context, shards ...Shard) (*State, error) {
	subjects := []string{j.logSubject(), j.orderSubject()}
	r := new(reader)
	for _, shard := range shards {
		subjects = append(subjects, j.shardSubject(shard))
		r.wanted[shard] = true
	}
	for msg, err := range j.messages(ctx, subjects...) {
		if err != nil {
			return nil, err
		}
		r.add(msg)
	}
	return r.finish(), r.damage()
}

// Load returns the whole state but for the rows of one table, and a writer that
// can add to it as long as no other writer does. It checks every message.
func (j *Journal) Load(ctx context.Context, except Table) (*State, *Writer, error) {
	r := new(reader)
	for shard := range r.wanted {
		r.wanted[shard] = Shard(shard).table() != except
	}
	if err := r.readAll(ctx, j, nil); err != nil {
		return nil, nil, err
	}
	return r.finish(), newWriter(j, r.layout), nil
}

// Check is [Journal.Load] that keeps no rows. It passes each message to visit,
// unless that is nil, and stops at its first error.
func (j *Journal) Check(ctx context.Context, visit func(*jetstream.RawStreamMsg) error) (*State, error) {
	r := new(reader)
	if err := r.readAll(ctx, j, visit); err != nil {
		return nil, err
	}
	return r.finish(), nil
}

// messages yields the messages of the given subjects, or of all, in order. They
// make up a whole state even while a writer is at work: a purge removes only
// what a later message replaces, so it reads on until none overlaps a pass.
func (j *Journal) messages(ctx context.Context, subjects ...string) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		span := stream.Range{Stream: j.streamName(), Subjects: subjects, From: 1}
		before, err := j.Head(ctx)
		for fruitless := 1; err == nil; fruitless++ {
			for msg, err := range stream.Scan(ctx, j.js, span) {
				if !yield(msg, err) || err != nil {
					return
				}
				span.From, fruitless = msg.Sequence+1, 0
			}
			var after Head
			// A pass can also fall short because the leader changed meanwhile.
			reached := span.From > before.sequence || fruitless >= maxFruitlessPasses
			if after, err = j.Head(ctx); err == nil && after.epoch == before.epoch && reached {
				return
			}
			before = after
		}
		yield(nil, err)
	}
}

// layout is what a writer needs to know of the messages so far.
type layout struct {
	sequence     uint64 // of the stream's last message
	entry, epoch uint64
	summary      json.RawMessage
	// tail is the rows of the log that are not yet folded.
	tail        Rows
	tailEntries int
	shards      [maxShards]shardSize
	// unsized means that the entry which began this epoch gives no sizes, so the
	// shards cannot be checked.
	unsized bool
}

type shardSize struct {
	// bytes counts the rows of the last base and of all that follows it.
	bytes int
	// These say when to compact.
	base, added int // bytes
	additions   int
	sequence    uint64 // of its last message
}

func (l *layout) logged(h header, rows Rows) {
	if h.Epoch != l.epoch {
		l.unsized = len(h.Sizes) != maxShards
	}
	l.entry, l.epoch, l.summary = h.Entry, h.Epoch, h.Summary
	l.tail, l.tailEntries = append(l.tail, rows...), l.tailEntries+1
	if h.Folded {
		l.tail, l.tailEntries = l.tail[:0], 0
	}
}

func (l *layout) sharded(h header, rows Rows) {
	if size := &l.shards[h.Shard]; h.Base {
		size.bytes, size.base, size.added, size.additions = len(rows), len(rows), 0, 0
	} else {
		size.bytes, size.added, size.additions = size.bytes+len(rows), size.added+len(rows), size.additions+1
	}
}

// reader builds a state from messages in stream order. It takes a message that
// it cannot read as missing.
type reader struct {
	layout
	gaps
	state  State
	wanted [maxShards]bool
	// parts gathers rows that are cut into parts. Those come one after another,
	// and are abandoned if their writer stops half way.
	parts    Rows
	lastPart header
	headless bool
	// fragment, if set, is given each stretch of a shard's rows that is left of a
	// record which has lost a part.
	fragment func(Shard, Rows)
}

func (r *reader) readAll(ctx context.Context, j *Journal, visit func(*jetstream.RawStreamMsg) error) error {
	fresh, err := Open(ctx, j.js, j.name)
	if errors.Is(err, ErrMissing) {
		err = jetstream.ErrStreamNotFound
	}
	if err != nil {
		return err
	}
	r.everySubject = true
	for msg, err := range j.messages(ctx) {
		if err == nil && visit != nil {
			err = visit(msg)
		}
		if err != nil {
			return err
		}
		r.add(msg)
	}
	r.noteSequence(fresh.stream.CachedInfo().State.LastSeq + 1)
	return r.damage()
}

func (r *reader) finish() *State {
	r.abandon()
	_ = r.tail.Each(r.put) // add has checked them
	state := r.state
	state.Entry, state.Summary = r.entry, r.summary
	return &state
}

func (r *reader) add(msg *jetstream.RawStreamMsg) {
	r.noteSequence(msg.Sequence)
	r.sequence = msg.Sequence
	if strings.HasSuffix(msg.Subject, "."+orderToken) {
		r.state.Orders = append(r.state.Orders, msg.Data)
		return
	}
	h, rows, err := split(msg)
	if err != nil {
		r.lose(msg.Sequence)
		return
	}
	if h.Entry == 0 {
		r.shards[h.Shard].sequence = msg.Sequence
	}
	rows, whole := r.join(h, rows)
	switch {
	case !whole:
	case rows.Each(func(Table, Key, []byte) {}) != nil:
		r.lose(msg.Sequence)
	case h.Entry != 0:
		r.noteEntry(h)
		r.logged(h, rows)
	default:
		if h.Base {
			r.state.Tables.shards[h.Shard] = hashTable{}
		}
		r.sharded(h, rows)
		_ = rows.Each(r.put)
	}
}

// join returns all the rows of a record when it is given their last part.
func (r *reader) join(h header, rows Rows) (all Rows, whole bool) {
	last := r.lastPart
	if !last.More || h.Part != last.Part+1 || h.Writer != last.Writer || h.Entry != last.Entry || h.Shard != last.Shard {
		r.abandon()
		// Without its start, a record was purged under us or is damaged.
		r.headless = h.Part != 0
	}
	r.parts, r.lastPart = append(r.parts, rows...), h
	if h.More || r.headless {
		return nil, false
	}
	all, r.parts = r.parts, r.parts[:0]
	return all, true
}

// abandon drops the parts of a record that will not be whole.
func (r *reader) abandon() {
	if r.fragment != nil && len(r.parts) > 0 && r.lastPart.Entry == 0 {
		r.fragment(r.lastPart.Shard, r.parts)
	}
	r.parts = r.parts[:0]
}

func (r *reader) put(table Table, key Key, value []byte) {
	if r.wanted[table.Shard(key)] {
		r.state.Tables.Put(table, key, value)
	}
}

package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/stream"
)

// State is a journal as it was after one commit.
type State struct {
	// Summary is nil if nothing was ever committed.
	Summary json.RawMessage
	Tables  Tables
	// Orders are all that were ever given, oldest first.
	Orders []json.RawMessage
}

// Read returns the summary, the orders and the rows of the given shards.
func (j *Journal) Read(ctx context.Context, shards ...Shard) (*State, error) {
	subjects := []string{j.logSubject(), j.orderSubject()}
	r := new(reader)
	for _, shard := range shards {
		subjects = append(subjects, j.shardSubject(shard))
		r.wanted[shard] = true
	}
	return r.read(ctx, j, subjects)
}

// Load returns the whole state but for the rows of one table, and a writer that
// can add to it as long as no other writer does.
func (j *Journal) Load(ctx context.Context, except Table) (*State, *Writer, error) {
	r := new(reader)
	for shard := range r.wanted {
		r.wanted[shard] = Shard(shard).table() != except
	}
	state, err := r.read(ctx, j, nil)
	if err != nil {
		return nil, nil, err
	}
	return state, newWriter(j, r.layout), nil
}

// Messages yields the messages of the given subjects, or of all, in order. They
// make up a whole state even while a writer is at work: a purge removes only
// what a later message replaces, so it reads on until none overlaps a pass.
func (j *Journal) Messages(ctx context.Context, subjects ...string) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		span := stream.Range{Stream: j.streamName(), Subjects: subjects, From: 1}
		before, err := j.Head(ctx)
		for err == nil {
			for msg, err := range stream.Scan(ctx, j.js, span) {
				if !yield(msg, err) || err != nil {
					return
				}
				span.From = msg.Sequence + 1
			}
			var after Head
			// A pass can also fall short because a replica that is behind served it.
			if after, err = j.Head(ctx); err == nil && after.epoch == before.epoch && span.From > before.sequence {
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
	shards      [MaxTables * shardsPerTable]shardSize
}

type shardSize struct {
	base, added int // bytes
	additions   int
	sequence    uint64 // of its last message
}

func (l *layout) logged(h header, rows Rows) {
	l.entry, l.epoch, l.summary = h.Entry, h.Epoch, h.Summary
	l.tail, l.tailEntries = append(l.tail, rows...), l.tailEntries+1
	if h.Folded {
		l.tail, l.tailEntries = l.tail[:0], 0
	}
}

func (l *layout) sharded(h header, rows Rows) {
	if size := &l.shards[h.Shard]; h.Base {
		size.base, size.added, size.additions = len(rows), 0, 0
	} else {
		size.added, size.additions = size.added+len(rows), size.additions+1
	}
}

// reader builds a state from messages in stream order.
type reader struct {
	layout
	state  State
	wanted [MaxTables * shardsPerTable]bool
	// parts gathers rows that are cut into parts. Those come one after another,
	// and are abandoned if their writer stops half way.
	parts    Rows
	nextPart int
}

func (r *reader) read(ctx context.Context, j *Journal, subjects []string) (*State, error) {
	for msg, err := range j.Messages(ctx, subjects...) {
		if err == nil {
			err = r.add(j, msg)
		}
		if err != nil {
			return nil, err
		}
	}
	r.state.Summary = r.summary
	state := r.state
	return &state, r.apply(&state.Tables, r.tail)
}

func (r *reader) add(j *Journal, msg *jetstream.RawStreamMsg) error {
	r.sequence = msg.Sequence
	if msg.Subject == j.orderSubject() {
		r.state.Orders = append(r.state.Orders, msg.Data)
		return nil
	}
	h, rows, err := split(msg)
	if err != nil {
		return err
	}
	if h.Entry == 0 {
		r.shards[h.Shard].sequence = msg.Sequence
	}
	rows, whole := r.join(h, rows)
	switch {
	case !whole:
		return nil
	case h.Entry != 0:
		r.logged(h, rows)
		return nil
	case h.Base:
		r.state.Tables.shards[h.Shard] = hashTable{}
	}
	r.sharded(h, rows)
	return r.apply(&r.state.Tables, rows)
}

// join returns all the rows of a record when it is given their last part.
func (r *reader) join(h header, rows Rows) (all Rows, whole bool) {
	switch {
	case h.Part == 0:
		r.parts = r.parts[:0]
	case h.Part != r.nextPart: // the start was purged under us, so a replacement follows
		r.nextPart = 0
		return nil, false
	}
	r.parts, r.nextPart = append(r.parts, rows...), 0
	if h.More {
		r.nextPart = h.Part + 1
	}
	return r.parts, !h.More
}

func (r *reader) apply(tables *Tables, rows Rows) error {
	err := rows.each(func(table Table, key Key, value []byte) {
		if r.wanted[table.Shard(key)] {
			tables.Put(table, key, value)
		}
	})
	if err != nil {
		return fmt.Errorf("%w: %w", ErrFormat, err)
	}
	return nil
}

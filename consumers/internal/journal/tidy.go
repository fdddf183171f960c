package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/stream"
)

// tidyPatience bounds the parts of tidying that can be left for another time.
const tidyPatience = 3 * time.Second

// Tidy takes one short step, if one is due, to keep the log short and the
// shards free of rows that were replaced. Call it after each commit. Its errors
// are those of a commit, or [ErrDamaged] if a shard has lost rows. The writer can
// still commit after that.
func (w *Writer) Tidy(ctx context.Context) error {
	if len(w.tail) >= w.Limits.TailBytes || w.tailEntries >= w.Limits.TailEntries || w.unsized {
		return w.fold(ctx)
	}
	for shard := range w.shards {
		// Waiting until a shard has doubled keeps the total cost linear.
		size := &w.shards[shard]
		doubled := size.added >= max(size.base, w.Limits.ShardBytes) && !slices.Contains(w.Settled, Shard(shard).table())
		if doubled || size.additions >= w.Limits.Additions {
			return w.compact(ctx, Shard(shard))
		}
	}
	return nil
}

// fold appends the log's rows to their shards and empties the log.
func (w *Writer) fold(ctx context.Context) error {
	var byShard [len(w.shards)]Rows
	err := w.tail.Each(func(table Table, key Key, value []byte) {
		shard := table.Shard(key)
		byShard[shard] = byShard[shard].Append(table, key, value)
	})
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	var records []record
	for shard, rows := range byShard {
		if len(rows) > 0 {
			records = append(records, record{header{Shard: Shard(shard)}, rows})
		}
	}
	mark := w.newEpoch(records)
	mark.header.Folded = true
	return w.replace(ctx, w.journal.logSubject(), append(records, mark))
}

// compact replaces the messages of a shard with its living rows.
func (w *Writer) compact(ctx context.Context, shard Shard) error {
	rows, err := w.living(ctx, shard)
	if errors.Is(err, ErrDamaged) {
		return err
	}
	if err != nil {
		w.putOff(err)
		w.shards[shard].added, w.shards[shard].additions = 0, 0
		return nil
	}
	base := []record{{header{Shard: shard, Base: true}, rows}}
	return w.replace(ctx, w.journal.shardSubject(shard), append(base, w.newEpoch(base)))
}

func (w *Writer) living(ctx context.Context, shard Shard) (Rows, error) {
	ctx, cancel := context.WithTimeout(ctx, tidyPatience)
	defer cancel()
	j, r := w.journal, new(reader)
	r.wanted[shard] = true
	for msg, err := range stream.Scan(ctx, j.js, stream.Range{Stream: j.streamName(), Subjects: []string{j.shardSubject(shard)}}) {
		if err != nil {
			return nil, err
		}
		r.add(msg)
	}
	switch want := w.shards[shard]; {
	case r.sequence > want.sequence:
		return nil, fmt.Errorf("another writer has added to shard %d", shard)
	case r.shards[shard].bytes != want.bytes:
		return nil, shortShard(shard)
	}
	return r.state.Tables.rows(shard), nil
}

// newEpoch returns a log entry that warns readers of a purge, and tells them how
// large each shard is once the given records have been written.
func (w *Writer) newEpoch(records []record) record {
	after := layout{shards: w.shards}
	for _, r := range records {
		after.sharded(r.header, r.rows)
	}
	sizes := make([]int, maxShards)
	for shard, size := range after.shards {
		sizes[shard] = size.bytes
	}
	return record{header: header{Entry: w.entry + 1, Epoch: w.epoch + 1, Summary: w.summary, Sizes: sizes}}
}

// replace writes records and then purges the older messages of a subject.
func (w *Writer) replace(ctx context.Context, subject string, records []record) error {
	old := w.sequence
	if err := w.write(ctx, records...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, tidyPatience)
	defer cancel()
	if err := w.journal.stream.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(old+1)); err != nil {
		w.putOff(err)
	}
	return nil
}

// putOff reports a step that failed harmlessly: a later one makes up for it.
func (w *Writer) putOff(err error) {
	if w.Stalled != nil {
		w.Stalled(fmt.Errorf("tidy consumer state: %w", err))
	}
}

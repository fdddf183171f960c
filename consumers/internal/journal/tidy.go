package journal

import (
	"context"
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
// are those of a commit.
func (w *Writer) Tidy(ctx context.Context) error {
	if len(w.tail) >= w.limits.tailBytes || w.tailEntries >= w.limits.tailEntries {
		return w.fold(ctx)
	}
	for shard := range w.shards {
		// Waiting until a shard has doubled keeps the total cost linear.
		size := &w.shards[shard]
		doubled := size.added >= max(size.base, w.limits.shardBytes) && !slices.Contains(w.Settled, Shard(shard).table())
		if doubled || size.additions >= w.limits.additions {
			return w.compact(ctx, Shard(shard))
		}
	}
	return nil
}

// fold appends the log's rows to their shards and empties the log.
func (w *Writer) fold(ctx context.Context) error {
	var byShard [len(w.shards)]Rows
	err := w.tail.each(func(table Table, key Key, value []byte) {
		shard := table.Shard(key)
		byShard[shard] = byShard[shard].Append(table, key, value)
	})
	if err != nil {
		return fmt.Errorf("%w: %w", ErrFormat, err)
	}
	var records []record
	for shard, rows := range byShard {
		if len(rows) > 0 {
			records = append(records, record{header{Shard: Shard(shard)}, rows})
		}
	}
	mark := w.newEpoch()
	mark.header.Folded = true
	return w.replace(ctx, w.journal.logSubject(), append(records, mark))
}

// compact replaces the messages of a shard with its living rows.
func (w *Writer) compact(ctx context.Context, shard Shard) error {
	rows, err := w.living(ctx, shard)
	if err != nil {
		w.putOff(err)
		w.shards[shard].added, w.shards[shard].additions = 0, 0
		return nil
	}
	return w.replace(ctx, w.journal.shardSubject(shard), []record{{header{Shard: shard, Base: true}, rows}, w.newEpoch()})
}

func (w *Writer) living(ctx context.Context, shard Shard) (Rows, error) {
	ctx, cancel := context.WithTimeout(ctx, tidyPatience)
	defer cancel()
	j, r := w.journal, new(reader)
	r.wanted[shard] = true
	for msg, err := range stream.Scan(ctx, j.js, stream.Range{Stream: j.streamName(), Subjects: []string{j.shardSubject(shard)}}) {
		if err == nil {
			err = r.add(j, msg)
		}
		if err != nil {
			return nil, err
		}
	}
	if want := w.shards[shard].sequence; r.sequence != want {
		return nil, fmt.Errorf("shard %d was read up to message %d and not %d", shard, r.sequence, want)
	}
	var rows Rows
	r.state.Tables.shards[shard].each(func(key Key, value []byte) bool {
		rows = rows.Append(shard.table(), key, value)
		return true
	})
	return rows, nil
}

// newEpoch returns a log entry that warns readers of a purge.
func (w *Writer) newEpoch() record {
	return record{header: header{Entry: w.entry + 1, Epoch: w.epoch + 1, Summary: w.summary}}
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

package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/stream"
)

// Salvaged is what can be read of a journal that may be damaged.
type Salvaged struct {
	State
	// Intact marks the shards whose rows are exactly those of State's entry. A row
	// of any other may be missing, or out of date.
	Intact [maxShards]bool
	// LostLast means that a message after the last entry is missing.
	LostLast bool
}

// Salvage fences any writer and then reads what is left of the journal. The
// writer that it returns is for [Writer.Rewrite].
func (j *Journal) Salvage(ctx context.Context) (*Salvaged, *Writer, error) {
	// An addition without rows changes nothing, but is another writer's message.
	fence := newWriter(j, layout{}).cut(record{})[0]
	if _, err := j.js.Publish(ctx, fence.subject, fence.data); err != nil {
		return nil, nil, fmt.Errorf("write to stream %s: %w", j.streamName(), err)
	}
	r := new(reader)
	salvaged, err := r.salvage(stream.Scan(ctx, j.js, stream.Range{Stream: j.streamName()}))
	return salvaged, newWriter(j, r.layout), err
}

// SalvageCopy reads a journal's messages from elsewhere, such as a backup.
func SalvageCopy(messages iter.Seq2[*jetstream.RawStreamMsg, error]) (*Salvaged, error) {
	return new(reader).salvage(messages)
}

func (r *reader) salvage(messages iter.Seq2[*jetstream.RawStreamMsg, error]) (*Salvaged, error) {
	r.everySubject = true
	r.fragment = func(shard Shard, rows Rows) { _ = rows.aligned(shard).Each(r.put) } // the last may be cut short
	for shard := range r.wanted {
		r.wanted[shard] = true
	}
	for msg, err := range messages {
		if err != nil {
			return nil, err
		}
		r.add(msg)
	}
	salvaged := &Salvaged{State: *r.finish(), LostLast: r.lostAfterLog}
	if r.entry != 0 && r.lostEntry == 0 && !r.lostAfterLog && !r.unsized {
		for shard, short := range r.short {
			salvaged.Intact[shard] = !short
		}
	}
	return salvaged, nil
}

// aligned returns a stretch of a shard's rows from the first that starts in it.
// That is the first place from which every row belongs to the shard.
func (r Rows) aligned(shard Shard) Rows {
	for ; len(r) > 0; r = r[1:] {
		rest, count := r, 0
		for len(rest) > 1 && Table(rest[0]) == shard.table() && shard.table().Shard(Key{rest[1]}) == shard {
			_, size := rowAt(rest[1:])
			if size == 0 { // the stretch ends inside this row
				size = len(rest) - 1
			} else {
				count++
			}
			rest = rest[1+size:]
		}
		if count > 0 && len(rest) <= 1 {
			return r
		}
	}
	return nil
}

// Rewrite replaces the whole journal with a state, whose entry must be above any
// before. The old log and shards are purged last, so after a crash the journal is
// either rewritten or no worse than it was.
func (w *Writer) Rewrite(ctx context.Context, state *State) error {
	old := w.sequence
	if err := w.rewriteOrders(ctx, state.Orders); err != nil {
		return err
	}
	records := make([]record, maxShards)
	for shard := range records {
		records[shard] = record{header{Shard: Shard(shard), Base: true}, state.Tables.rows(Shard(shard))}
	}
	mark := w.newEpoch(records)
	mark.header.Entry, mark.header.Summary, mark.header.Folded = state.Entry, state.Summary, true
	if err := w.write(ctx, append(records, mark)...); err != nil {
		return err
	}
	return w.journal.stream.Purge(ctx, jetstream.WithPurgeSequence(old+1))
}

func (w *Writer) rewriteOrders(ctx context.Context, orders []json.RawMessage) error {
	old, subject := w.sequence, w.journal.orderSubject()
	for _, order := range orders {
		if err := w.publish(ctx, []part{{subject: subject, data: order}}); err != nil {
			return err
		}
		w.sequence++
		if len(w.orders) > 0 { // it may be numbered like one of these, so start again
			return ErrFenced
		}
	}
	return w.journal.stream.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(old+1))
}

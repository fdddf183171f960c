package journal

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/commit"
)

// ErrFenced means that another writer has written since this one loaded the
// journal, or that the journal is gone. The writer is of no more use.
var ErrFenced = errors.New("another copy has taken over")

// Limits are the sizes at which a writer cuts, folds and compacts.
type Limits struct {
	// A log entry should fit one message, which syncs sooner than a batch. Shards
	// are cut smaller, since a reader has hundreds of messages in flight.
	LogPart, ShardPart     int
	BatchParts             int
	TailBytes, TailEntries int
	ShardBytes, Additions  int
}

var defaultLimits = Limits{
	LogPart: 128 << 10, ShardPart: 16 << 10, BatchParts: commit.MaxBatch / 2,
	TailBytes: 4 << 20, TailEntries: 2048,
	ShardBytes: 128 << 10, Additions: 256,
}

// Writer appends to a journal. Each write names the stream's last sequence, so
// of two writers only one gets through. It is not safe for concurrent use.
//
// A write is tried until it is stored or fenced, or its context ends. After
// that the writer cannot know what is stored, and must be dropped.
type Writer struct {
	// Stalled, if set, is told of each try that fails.
	Stalled func(error)
	// Settled are the tables whose rows are seldom replaced, so that compacting
	// them would free little.
	Settled []Table
	Limits  Limits

	layout
	journal *Journal
	id      string
	orders  []json.RawMessage
}

func newWriter(j *Journal, l layout) *Writer {
	return &Writer{layout: l, journal: j, id: rand.Text()[:10], Limits: defaultLimits}
}

// Commit stores a new summary together with changes to rows.
func (w *Writer) Commit(ctx context.Context, summary json.RawMessage, rows Rows) error {
	return w.write(ctx, record{header{Entry: w.entry + 1, Epoch: w.epoch, Summary: summary}, rows})
}

// Entry returns the number of the last entry of the log.
func (w *Writer) Entry() uint64 { return w.entry }

// TakeOrders returns the orders that writes have come upon since the last call.
// They include all that were stored before the last commit.
func (w *Writer) TakeOrders() []json.RawMessage {
	orders := w.orders
	w.orders = nil
	return orders
}

type record struct {
	header header
	rows   Rows
}

// part is one message of a record.
type part struct {
	header  header
	subject string
	data    []byte
}

func (w *Writer) write(ctx context.Context, records ...record) error {
	var parts []part
	for _, r := range records {
		parts = append(parts, w.cut(r)...)
	}
	for len(parts) > 0 {
		batch := parts[:min(len(parts), w.Limits.BatchParts)]
		err := w.publish(ctx, batch)
		if limit, refused := commit.BatchLimit(err); refused && len(batch) > 1 {
			w.Limits.BatchParts = min(limit, len(batch)-1)
			continue
		}
		if err != nil {
			return err
		}
		parts = parts[len(batch):]
		for _, p := range batch {
			w.sequence++
			if p.header.Entry == 0 {
				w.shards[p.header.Shard].sequence = w.sequence
			}
		}
	}
	for _, r := range records {
		if r.header.Entry != 0 {
			w.logged(r.header, r.rows)
		} else {
			w.sharded(r.header, r.rows)
		}
	}
	return nil
}

func (w *Writer) cut(r record) []part {
	subject, limit := w.journal.logSubject(), w.Limits.LogPart
	if r.header.Entry == 0 {
		subject, limit = w.journal.shardSubject(r.header.Shard), w.Limits.ShardPart
	}
	limit = min(limit, int(w.journal.js.Conn().MaxPayload())/2) // the header needs room too
	var parts []part
	h, rest := r.header, r.rows
	for h.Writer, h.More = w.id, true; h.More; h.Part++ {
		size := min(len(rest), limit)
		h.More = size < len(rest)
		line, _ := json.Marshal(h) // cannot fail: the summary is JSON
		parts = append(parts, part{h, subject, slices.Concat(line, []byte("\n"), rest[:size])})
		rest = rest[size:]
	}
	return parts
}

// publish stores a batch right after w.sequence, which it first moves past any
// orders that have come.
func (w *Writer) publish(ctx context.Context, batch []part) error {
	for patience := 2 * time.Second; ; {
		msgs := make([]*nats.Msg, len(batch))
		for i, p := range batch {
			msgs[i] = &nats.Msg{Subject: p.subject, Data: p.data}
		}
		msgs[0].Header = nats.Header{jetstream.ExpectedLastSeqHeader: {strconv.FormatUint(w.sequence, 10)}}
		try, cancel := context.WithTimeout(ctx, patience)
		_, err := commit.Atomic(try, w.journal.js, msgs)
		cancel()
		if _, tooLarge := commit.BatchLimit(err); err == nil || tooLarge {
			return err
		}
		if errors.Is(err, context.DeadlineExceeded) && len(batch) > 1 {
			patience = min(2*patience, time.Minute)
		}

		before := w.sequence
		switch stored, checkErr := w.check(ctx, batch[0]); {
		case stored:
			return nil
		case errors.Is(checkErr, ErrFenced):
			return checkErr
		case w.sequence != before:
			continue
		case w.Stalled != nil && ctx.Err() == nil:
			w.Stalled(err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("write consumer state: %w", errors.Join(ctx.Err(), err))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// check looks at what follows w.sequence after a write has failed: orders, the
// write itself (its answer was lost), another writer's message, or nothing.
func (w *Writer) check(ctx context.Context, first part) (stored bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	j, err := Open(ctx, w.journal.js, w.journal.name)
	if errors.Is(err, ErrMissing) {
		return false, ErrFenced
	}
	if err != nil {
		return false, err
	}
	last := j.stream.CachedInfo().State.LastSeq
	if last < w.sequence {
		return false, ErrFenced
	}
	for ; w.sequence < last; w.sequence++ {
		switch msg, err := j.stream.GetMsg(ctx, w.sequence+1); {
		case errors.Is(err, jetstream.ErrMsgNotFound): // only a writer purges
			return false, ErrFenced
		case err != nil:
			return false, err
		case msg.Subject == j.orderSubject():
			w.orders = append(w.orders, msg.Data)
		case bytes.Equal(msg.Data, first.data):
			return true, nil
		default:
			return false, ErrFenced
		}
	}
	return false, nil
}

package commit

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// maxSingles is how many single publishes keep the server's one writer busy.
	maxSingles = 4
	// The sizes from which a batch beats single publishes, by where the server
	// stages it. Both costs are mostly fsyncs, so they depend little on the disk.
	breakEvenInMemory = 5
	breakEvenOnDisk   = 20
	// maxBatchBytes bounds the memory that the server needs for a commit.
	maxBatchBytes = 4 << 20
	// maxBatchedBody is the size at which writing a body twice, to staging and
	// to the stream, costs more than the fsync that it saves.
	maxBatchedBody = 256 << 10
	// sendTimeout ends a batch that the server never answers.
	sendTimeout = 3 * time.Second
	// replicationPause is the wait before asking again about a duplicate whose
	// original is still being replicated.
	replicationPause = 2 * time.Millisecond
)

// Ack is the server's word that a message is on disk.
type Ack struct {
	// Sequence is the message's, or the original's if it is a duplicate.
	Sequence  uint64
	Duplicate bool
}

// Options describe the stream behind a [Writer].
type Options struct {
	// Atomic is whether the stream takes atomic batches.
	Atomic bool
	// Replicated is whether it has more than one replica.
	Replicated bool
	// StagedInMemory is whether the server of a single replica stages a batch
	// in memory, as replicas always do.
	StagedInMemory bool
}

func (o Options) breakEven() int {
	if o.Replicated || o.StagedInMemory {
		return breakEvenInMemory
	}
	return breakEvenOnDisk
}

// Writer publishes the messages of concurrent callers to one stream: singly
// while they are few, and in batches when that is faster. Each message needs a
// Nats-Msg-Id. A Writer has no goroutine at rest and needs no closing.
type Writer struct {
	js   jetstream.JetStream
	opts Options
	seed maphash.Seed
	// maxBatch falls to the server's limit once that has refused a batch.
	maxBatch atomic.Int64

	mu       sync.Mutex
	waiting  []*write
	pending  map[string]*write // by id, from Publish until the answer
	singles  int               // single publishes in flight
	batching bool              // a batch is in flight
	loaded   bool              // the last batch paid off, so the next opens early
	// recent holds hashes of ids stored lately. It only steers likely
	// duplicates away from batches, so it may forget; the server decides.
	recent []uint32
}

type write struct {
	ctx    context.Context
	msg    *nats.Msg
	id     string
	probed bool // the server has lately said that the id is new
	done   chan struct{}
	ack    Ack
	err    error
}

// NewWriter returns a Writer that publishes through js.
func NewWriter(js jetstream.JetStream, opts Options) *Writer {
	w := &Writer{js: js, opts: opts, seed: maphash.MakeSeed(), pending: map[string]*write{}, recent: make([]uint32, 1<<20)}
	w.maxBatch.Store(MaxBatch)
	return w
}

func (w *Writer) batchLimit() int { return int(w.maxBatch.Load()) }

// batchesPay reports whether the stream takes batches that beat single publishes.
func (w *Writer) batchesPay() bool { return w.opts.Atomic && w.batchLimit() >= w.opts.breakEven() }

// tooLarge reports whether a batch of size messages was refused for its size, and
// if so keeps later ones within the server's limit.
func (w *Writer) tooLarge(err error, size int) bool {
	limit, refused := BatchLimit(err)
	if refused {
		w.maxBatch.Store(int64(min(limit, size-1)))
	}
	return refused
}

// Publish returns once msg, or an earlier message with its id, is on disk.
// After an error msg may still be read and stored, so do not reuse its data.
func (w *Writer) Publish(ctx context.Context, msg *nats.Msg) (Ack, error) {
	if !w.batchesPay() || len(msg.Data) > maxBatchedBody {
		return w.publishOne(ctx, msg)
	}
	wr := &write{ctx: ctx, msg: msg, id: msg.Header.Get(jetstream.MsgIDHeader), done: make(chan struct{})}

	// One duplicate fails a whole batch. So a likely one goes alone, which costs
	// no fsync, and after its twin if that is still on its way.
	w.mu.Lock()
	twin := w.pending[wr.id]
	slot, mark := w.recentSlot(wr.id)
	alone := twin != nil || *slot == mark
	direct := !alone && !w.batching && len(w.waiting) == 0 && w.roomForSingle()
	if !alone {
		w.pending[wr.id] = wr
	}
	if direct {
		w.singles++
	} else if !alone {
		w.waiting = append(w.waiting, wr)
		w.dispatch()
	}
	w.mu.Unlock()

	if direct {
		w.sendSingle(wr)
		return wr.ack, wr.err
	}
	if !alone {
		return wr.wait(ctx)
	}
	if twin != nil {
		_, _ = twin.wait(ctx) // whatever became of it, the server now knows
	}
	return w.publishOne(ctx, msg)
}

func (wr *write) wait(ctx context.Context) (Ack, error) {
	select {
	case <-wr.done:
		return wr.ack, wr.err
	case <-ctx.Done():
		return Ack{}, ctx.Err()
	}
}

func (w *Writer) recentSlot(id string) (slot *uint32, mark uint32) {
	hash := maphash.String(w.seed, id)
	return &w.recent[hash%uint64(len(w.recent))], uint32(hash>>32) | 1
}

// dispatch starts whatever should be sent now. The caller holds mu.
func (w *Writer) dispatch() {
	// While the server hangs, writes are given up faster than batches time out,
	// and their bodies would pile up here.
	for len(w.waiting) > 0 && w.waiting[0].ctx.Err() != nil {
		abandoned := w.take(1)[0]
		w.finish(abandoned, Ack{}, abandoned.ctx.Err())
	}
	for !w.batching && len(w.waiting) > 0 {
		switch {
		case w.batchesPay() && (len(w.waiting) >= w.opts.breakEven() || w.loaded && len(w.waiting) >= 2):
			w.batching = true
			go w.sendBatch(w.take(2))
		case w.roomForSingle():
			w.singles++
			go w.sendSingle(w.take(1)[0])
		default:
			return
		}
	}
}

func (w *Writer) roomForSingle() bool { return w.singles == 0 || !w.loaded && w.singles < maxSingles }

// take removes up to n writes from the queue. The caller holds mu.
func (w *Writer) take(n int) []*write {
	count := batchLength(min(n, len(w.waiting)), func(i int) *nats.Msg { return w.waiting[i].msg })
	taken := append([]*write(nil), w.waiting[:count]...)
	clear(w.waiting[:count])
	w.waiting = w.waiting[count:]
	return taken
}

// finish answers a write. The caller holds mu.
func (w *Writer) finish(wr *write, ack Ack, err error) {
	if err == nil {
		slot, mark := w.recentSlot(wr.id)
		*slot = mark
	}
	delete(w.pending, wr.id)
	wr.ack, wr.err = ack, err
	close(wr.done)
}

func (w *Writer) sendSingle(wr *write) {
	ack, err := w.publishOne(wr.ctx, wr.msg)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.finish(wr, ack, err)
	w.singles--
	w.dispatch()
}

// sendBatch opens a batch with the given writes and adds all that arrive while
// the server sets it up, which gathers a burst without any timer.
func (w *Writer) sendBatch(writes []*write) {
	ctx, cancel := context.WithTimeout(context.Background(), sendTimeout)
	defer cancel()
	gather := sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		writes = append(writes, w.take(max(w.batchLimit()-len(writes), 0))...)
	})
	first, err := atomicBatch(ctx, w.js, writes[0].msg, func() []*nats.Msg {
		gather()
		msgs := make([]*nats.Msg, len(writes)-1)
		for i, wr := range writes[1:] {
			msgs[i] = wr.msg
		}
		return msgs
	})
	gather() // a batch that failed to open must still drain the queue

	var again []*write
	if w.tooLarge(err, len(writes)) {
		again, writes = writes, nil
	} else if refusal(err) != 0 {
		again, writes = w.salvage(writes, refusal(err)), nil
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	for i, wr := range writes {
		w.finish(wr, Ack{Sequence: first + uint64(i)}, err)
	}
	w.waiting = append(again, w.waiting...)
	w.batching, w.loaded = false, len(writes) >= w.opts.breakEven()
	w.dispatch()
}

// salvage handles a batch that the server refused without saying which message
// was at fault. Each gets an answer of its own, except those that prove to be
// new, which it returns for another batch.
func (w *Writer) salvage(writes []*write, code jetstream.ErrorCode) (again []*write) {
	var group sync.WaitGroup
	for _, wr := range writes {
		// Replicas share their syncs anyway, and check headers in another order.
		probe := code == codeDuplicateInBatch && !w.opts.Replicated && !wr.probed
		group.Go(func() {
			msg := wr.msg
			if probe {
				msg = asProbe(msg)
			}
			ack, err := w.publishOne(wr.ctx, msg)
			w.mu.Lock()
			defer w.mu.Unlock()
			if probe && refusal(err) != 0 {
				wr.probed = true
				again = append(again, wr)
				return
			}
			w.finish(wr, ack, err)
		})
	}
	group.Wait()
	return again
}

// asProbe returns a copy of msg that asks only whether its id is known. The
// server looks the id up first and then refuses the invalid rollup, so neither
// answer costs an fsync.
func asProbe(msg *nats.Msg) *nats.Msg {
	header := maps.Clone(msg.Header)
	header.Set(jetstream.MsgRollup, "none")
	return &nats.Msg{Subject: msg.Subject, Header: header, Data: msg.Data}
}

func (w *Writer) publishOne(ctx context.Context, msg *nats.Msg) (Ack, error) {
	for {
		ack, err := w.js.PublishMsg(ctx, msg)
		if err == nil {
			return Ack{Sequence: ack.Sequence, Duplicate: ack.Duplicate}, nil
		}
		if refusal(err) != codeDuplicateInFlight {
			return Ack{}, err
		}
		select {
		case <-ctx.Done():
			return Ack{}, errors.Join(ctx.Err(), err)
		case <-time.After(replicationPause):
		}
	}
}

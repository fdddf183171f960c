package consumers

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/internal/wait"
	"github.com/bridge/bridge/stream"
)

const (
	// progressInterval is the least time between two records of progress.
	progressInterval = time.Second
	// maxProgressRuns bounds each set of offsets in a record, to about 20 KiB.
	maxProgressRuns = 1024
)

// progressTracker follows the stored tasks and dead letters through the rows of
// each commit. It leaves out the tasks of replays, whose events are finished.
type progressTracker struct {
	first, dead bitmap
	// retried are the tasks that an order made of dead letters.
	retried map[journal.Key]bool
}

func newProgressTracker(tables *journal.Tables) *progressTracker {
	p := &progressTracker{first: bitmap{}, dead: bitmap{}, retried: map[journal.Key]bool{}}
	for _, table := range []journal.Table{taskTable, letterTable} {
		for key, value := range tables.All(table) {
			p.apply(table, key, value)
		}
	}
	return p
}

func (p *progressTracker) apply(table journal.Table, key journal.Key, value []byte) {
	switch offset := keyOffset(key); {
	case table == letterTable:
		p.dead.set(offset, len(value) > 0)
	case table != taskTable:
	case key == offsetKey(offset, 0):
		p.first.set(offset, len(value) > 0)
	default:
		delete(p.retried, key)
		if t, _ := readTask(key, value); len(value) > 0 && t.replay == 0 {
			p.retried[key] = true
		}
	}
}

// progress describes the entry whose rows were the last to be applied.
func (p *progressTracker) progress(entry uint64, stored json.RawMessage) ledger.Progress {
	s, _ := decode[summary](stored) // this program has written it
	var retried []uint64
	for key := range p.retried {
		retried = append(retried, keyOffset(key))
	}
	return ledger.Progress{
		Entry: entry, Position: s.Position, Summary: stored,
		Unfinished: coarsen(p.first.offsets().Union(offsets.Of(retried...)), maxProgressRuns),
		Dead:       coarsen(p.dead.offsets(), maxProgressRuns),
	}
}

// bitmap is a set of offsets, 64 to a word.
type bitmap map[uint64]uint64

func (b bitmap) set(offset uint64, present bool) {
	word, bit := offset/64, uint64(1)<<(offset%64)
	switch rest := b[word] &^ bit; {
	case present:
		b[word] = rest | bit
	case rest != 0:
		b[word] = rest
	default:
		delete(b, word)
	}
}

func (b bitmap) offsets() (set offsets.Set) {
	for _, word := range slices.Sorted(maps.Keys(b)) {
		for rest := b[word]; rest != 0; rest &= rest - 1 {
			set.Append(word*64 + uint64(bits.TrailingZeros64(rest)))
		}
	}
	return set
}

// coarsen returns a superset with at most so many runs, by filling the smallest gaps.
func coarsen(set offsets.Set, runs int) offsets.Set {
	if len(set) <= runs {
		return set
	}
	gaps := make([]uint64, len(set)-1)
	for i := range gaps {
		gaps[i] = set[i+1].From - set[i].To
	}
	slices.Sort(gaps)
	widest, coarse := gaps[len(set)-runs-1], offsets.Set{set[0]}
	for _, run := range set[1:] {
		if last := &coarse[len(coarse)-1]; run.From-last.To <= widest {
			last.To = run.To
		} else {
			coarse = append(coarse, run)
		}
	}
	return coarse
}

// progressRecorder writes a running consumer's progress to the ledger. The commit
// loop only hands it each commit, and never waits for its work.
type progressRecorder struct {
	store   *stream.Store
	name    string
	tracker *progressTracker
	// wake is signalled when changed is set.
	wake chan struct{}

	mu      sync.Mutex
	entry   uint64
	summary json.RawMessage
	// rows are those that the tracker has yet to see.
	rows []journal.Rows
	// changed means that the ledger is behind by more than heartbeats.
	changed bool
	// stopped means that no more events are delivered.
	stopped bool
}

func newProgressRecorder(store *stream.Store, name string, tables *journal.Tables) *progressRecorder {
	return &progressRecorder{store: store, name: name, tracker: newProgressTracker(tables), wake: make(chan struct{}, 1)}
}

// committed is told of each batch once it is stored.
func (r *progressRecorder) committed(entry uint64, b batch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(b.rows) > 0 || !bytes.Equal(b.summary, r.summary) {
		r.entry, r.summary, r.rows = entry, b.summary, append(r.rows, b.rows)
		r.markChanged()
	}
}

func (r *progressRecorder) markChanged() {
	r.changed = true
	signal(r.wake)
}

// run records each change until ctx ends.
func (r *progressRecorder) run(ctx context.Context, report func(error)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		}
		if err := r.flush(ctx); err != nil && ctx.Err() == nil {
			report(err)
		}
		wait.For(ctx, progressInterval)
	}
}

// flush records the last commit, if it has changed anything. It must not be
// called during [progressRecorder.run].
func (r *progressRecorder) flush(ctx context.Context) error {
	r.mu.Lock()
	entry, summary, commits, changed, stopped := r.entry, r.summary, r.rows, r.changed, r.stopped
	r.rows, r.changed = nil, false
	r.mu.Unlock()
	if !changed {
		return nil
	}
	for _, rows := range commits {
		_ = rows.Each(r.tracker.apply) // the engine has written them
	}
	progress := r.tracker.progress(entry, summary)
	progress.Stopped = stopped
	err := recordProgress(ctx, r.store, r.name, progress)
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.markChanged()
	}
	return err
}

// flushLast is [progressRecorder.flush] for an instance that has stopped delivering.
func (r *progressRecorder) flushLast(ctx context.Context) error {
	r.mu.Lock()
	r.stopped, r.changed = true, r.entry != 0
	r.mu.Unlock()
	return r.flush(ctx)
}

func recordProgress(ctx context.Context, store *stream.Store, name string, progress ledger.Progress) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// A restore closes the store before it replaces the ledger and the journals.
	if _, err := store.Info(ctx); err != nil {
		return err
	}
	return store.Ledger().RecordProgress(ctx, name, progress)
}

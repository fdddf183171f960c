package lookup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/wait"
	"github.com/bridge/bridge/stream"
)

const (
	updateInterval = time.Second
	// auditInterval is how often the index is checked though no segment is due.
	auditInterval = time.Minute
	// maxDrafts bounds the memory that notes take while the index is unwritable.
	maxDrafts = 128
	// restFactor is how much longer than a scan the rest after it is, when the
	// scan competed with a flood of events.
	restFactor = 4
)

// Indexer keeps the index in step with the event stream. Any number of them
// may work on one store.
type Indexer struct {
	store *stream.Store

	mu     sync.Mutex
	drafts map[uint64]*draft // by segment

	// events is the stream as of the last update, and audited the last time at
	// which the index was known to match it.
	events  *jetstream.StreamInfo
	audited time.Time
}

// draft is a segment that is built from notes. It is whole only if this process
// stored every event in it.
type draft struct {
	segment
	count int
}

// NewIndexer returns an indexer for a store.
func NewIndexer(store *stream.Store) *Indexer {
	return &Indexer{store: store, drafts: map[uint64]*draft{}}
}

// Note takes what [stream.Store.AppendAll] was given and returned. It costs next
// to nothing, and saves reading the events back.
func (x *Indexer) Note(events []event.Event, receipts []event.Receipt) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for i, receipt := range receipts {
		if receipt.Outcome != event.Stored {
			continue
		}
		e, n := events[i], segmentOf(receipt.Offset)
		e.Offset = receipt.Offset
		if x.drafts[n] == nil {
			maps.DeleteFunc(x.drafts, func(old uint64, _ *draft) bool { return old+maxDrafts <= n })
			x.drafts[n] = &draft{segment: segment{rows: make([]byte, 0, segmentSize*rowSize)}}
		}
		if d := x.drafts[n]; d.add(e) {
			d.count++
		}
	}
}

// takeDraft returns segment n if the notes cover all of it, or else nil.
func (x *Indexer) takeDraft(n uint64) *segment {
	x.mu.Lock()
	defer x.mu.Unlock()
	d := x.drafts[n]
	delete(x.drafts, n)
	if d == nil || d.count < segmentSize {
		return nil
	}
	return &d.segment
}

// Run calls [Indexer.Update] every second until ctx ends.
func (x *Indexer) Run(ctx context.Context, log zerolog.Logger) {
	for failing := false; ctx.Err() == nil; wait.For(ctx, updateInterval) {
		err := x.Update(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn().Err(err).Msg("could not update the look-up index; searches may be slow meanwhile")
		}
		failing = err != nil
	}
}

// Update indexes each full segment that is missing, and removes those whose
// events are gone. It must not be called concurrently.
func (x *Indexer) Update(ctx context.Context) error {
	events, err := x.store.Info(ctx)
	if err != nil {
		return err
	}
	before := x.events
	x.events = events
	if before == nil || !before.Created.Equal(events.Created) || before.State.LastSeq > events.State.LastSeq {
		x.mu.Lock()
		clear(x.drafts) // they may be of another stream
		x.mu.Unlock()
	} else if fullSegments(before) == fullSegments(events) && time.Since(x.audited) < auditInterval {
		return nil
	}
	x.audited = time.Time{}
	if err := x.audit(ctx); err != nil {
		return fmt.Errorf("stream %s: %w", StreamName, err)
	}
	x.audited = time.Now()
	return nil
}

// span is the segments from first up to, but without, end.
type span struct{ first, end uint64 }

// fullSegments returns the segments that hold events and will get no more.
func fullSegments(events *jetstream.StreamInfo) span {
	return span{segmentOf(max(events.State.FirstSeq, 1)), events.State.LastSeq / segmentSize}
}

func (x *Indexer) audit(ctx context.Context) error {
	js, full := x.store.JetStream(), fullSegments(x.events)
	index, err := js.Stream(ctx, x.store.Names().Stream(StreamName))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if full.first >= full.end {
			return nil // a small store needs no index
		}
		index, err = stream.EnsureStream(ctx, js, StreamName, x.events.Config.Replicas)
	}
	if err != nil {
		return err
	}
	info, err := index.Info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return err
	}
	// Another bridge may have indexed further, which only a fresh look at the
	// events tells from a stream that has gone back.
	if x.events, err = x.sameStream(ctx); err != nil {
		return err
	}
	full = fullSegments(x.events)

	var missing []uint64
	unwanted := info.State.Subjects
	for n := full.end; n > full.first; n-- { // newest first, as operators look there
		name := subject(x.store.Names(), x.events, n-1)
		if unwanted[name] == 0 {
			missing = append(missing, n-1)
		}
		delete(unwanted, name)
	}
	for name := range unwanted {
		if err := index.Purge(ctx, jetstream.WithPurgeSubject(name)); err != nil {
			return err
		}
	}
	for _, n := range missing {
		if err := x.write(ctx, index, n); err != nil {
			return err
		}
	}
	return nil
}

// sameStream returns the event stream's state now, unless it has been replaced.
func (x *Indexer) sameStream(ctx context.Context) (*jetstream.StreamInfo, error) {
	now, err := x.store.Info(ctx)
	if err != nil || !now.Created.Equal(x.events.Created) || now.State.LastSeq < x.events.State.LastSeq {
		return x.events, errors.Join(err, errors.New("lost sight of the event stream"))
	}
	return now, nil
}

// write stores segment n, from the notes or else by a scan that gives way to ingest.
func (x *Indexer) write(ctx context.Context, index jetstream.Stream, n uint64) error {
	name, s := subject(x.store.Names(), x.events, n), x.takeDraft(n)
	if s == nil {
		if _, err := index.GetLastMsgForSubject(ctx, name); err == nil {
			return nil // another bridge was first
		}
		var err error
		if s, err = x.scan(ctx, n); err != nil {
			return err
		}
	}
	_, err := x.store.JetStream().Publish(ctx, name, s.encode())
	return err
}

func (x *Indexer) scan(ctx context.Context, n uint64) (*segment, error) {
	before, err := x.sameStream(ctx)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	first, last := bounds(n)
	s, err := scanSegment(ctx, x.store, first, last)
	if err != nil {
		return nil, err
	}
	after, err := x.sameStream(ctx)
	if err == nil && after.State.LastSeq > before.State.LastSeq+segmentSize/64 {
		wait.For(ctx, restFactor*time.Since(start))
	}
	return s, err
}

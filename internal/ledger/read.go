package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/natsio"
	"github.com/bridge/bridge/internal/offsets"
)

// parallelReads is how many entries are asked for at a time.
const parallelReads = 64

// reading is the ledger up to one of its entries.
type reading struct {
	state *State
	// created tells the stream from one that replaces it.
	created  time.Time
	sequence uint64
	// additions counts the entries of offsets since the last compaction.
	additions int
}

// Last returns what [Ledger.Read] last returned, without a request.
func (l *Ledger) Last() *State { return l.last.Load().state }

// Read returns the ledger with every entry that was written before the call. It
// takes one request if there is nothing new, and is empty if the stream is missing.
func (l *Ledger) Read(ctx context.Context) (*State, error) {
	now, err := l.read(ctx)
	if err != nil {
		return nil, err
	}
	return now.state, nil
}

func (l *Ledger) read(ctx context.Context) (*reading, error) {
	from := l.last.Load()
	now, err := l.catchUp(ctx, from)
	if err != nil {
		return nil, fmt.Errorf("read stream %s: %w", l.stream, err)
	}
	// Another reader may have got further meanwhile.
	for !l.last.CompareAndSwap(from, now) {
		if from = l.last.Load(); !from.created.Equal(now.created) || from.sequence >= now.sequence {
			break
		}
	}
	return now, nil
}

// catchUp takes a few round trips however much is new, so that it ends while
// others write. It reads by sequence and subject, which only the leader answers.
func (l *Ledger) catchUp(ctx context.Context, from *reading) (*reading, error) {
	source, err := natsio.Stream(ctx, l.js, l.stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return &reading{state: newState()}, nil
	}
	if err != nil {
		return nil, err
	}
	info := source.CachedInfo()
	last, same := info.State.LastSeq, info.Created.Equal(from.created)
	if same && last == from.sequence {
		return from, nil
	}
	if same && last > from.sequence && last-from.sequence <= parallelReads {
		wanted := slices.Collect(offsets.Between(from.sequence+1, last).All())
		msgs, err := fetch(wanted, func(sequence uint64) (*jetstream.RawStreamMsg, error) { return natsio.Get(ctx, source, sequence) })
		if !errors.Is(err, jetstream.ErrMsgNotFound) { // or one has given way to newer ones
			now := reading{from.state.clone(), from.created, last, from.additions}
			return now.with(msgs), err
		}
	}
	return readWhole(ctx, source)
}

// readWhole reads the newest entry of each subject.
func readWhole(ctx context.Context, source jetstream.Stream) (*reading, error) {
	var subjects []string
	for {
		info, err := natsio.Ask(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) {
			return source.Info(ctx, jetstream.WithSubjectFilter(">"))
		})
		if err != nil {
			return nil, err
		}
		before := subjects
		subjects = slices.Sorted(maps.Keys(info.State.Subjects))
		msgs, err := fetch(subjects, func(subject string) (*jetstream.RawStreamMsg, error) { return newest(ctx, source, subject) })
		// A subject that has gone was merged into new ones. One that stays is unreadable.
		gone := errors.Is(err, jetstream.ErrMsgNotFound)
		if err != nil && !gone {
			return nil, err
		}
		if !gone || slices.Equal(subjects, before) {
			marks, err := olderMarks(ctx, source, subjects)
			now := reading{state: newState(), created: info.Created, sequence: info.State.LastSeq}
			return now.with(msgs).with(marks), err
		}
	}
}

// olderMarks returns the versions of the marks. Bridges write them side by side, so
// the last need not be the highest.
func olderMarks(ctx context.Context, source jetstream.Stream, subjects []string) (marks []*jetstream.RawStreamMsg, err error) {
	for _, subject := range subjects {
		for n, next := 1, uint64(1); n < Versions && strings.Contains(subject, ".ledger."+string(kindMark)+"."); n++ {
			msg, err := natsio.Get(ctx, source, next, jetstream.WithGetMsgSubject(subject))
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				break
			}
			if err != nil {
				return nil, err
			}
			marks, next = append(marks, msg), msg.Sequence+1
		}
	}
	return marks, nil
}

// newest returns the last entry of a subject, or an earlier one if that is damaged.
func newest(ctx context.Context, source jetstream.Stream, subject string) (*jetstream.RawStreamMsg, error) {
	msg, err := natsio.Last(ctx, source, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return natsio.Get(ctx, source, 1, jetstream.WithGetMsgSubject(subject))
	}
	return msg, err
}

// fetch makes many reads side by side, and returns the messages in stream order.
// Its error is [jetstream.ErrMsgNotFound] only if there is no other.
func fetch[K any](keys []K, get func(K) (*jetstream.RawStreamMsg, error)) (msgs []*jetstream.RawStreamMsg, err error) {
	for chunk := range slices.Chunk(keys, parallelReads) {
		found, failures := make([]*jetstream.RawStreamMsg, len(chunk)), make([]error, len(chunk))
		var reads sync.WaitGroup
		for i, key := range chunk {
			reads.Go(func() { found[i], failures[i] = get(key) })
		}
		reads.Wait()
		for i, failure := range failures {
			switch {
			case failure == nil:
				msgs = append(msgs, found[i])
			case errors.Is(failure, jetstream.ErrMsgNotFound):
				err = failure
			default:
				return nil, failure
			}
		}
	}
	slices.SortFunc(msgs, func(a, b *jetstream.RawStreamMsg) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return msgs, err
}

// with applies entries to a reading that nobody else has yet.
func (r *reading) with(msgs []*jetstream.RawStreamMsg) *reading {
	for _, msg := range msgs {
		var e entry
		if json.Unmarshal(msg.Data, &e) != nil {
			continue // not ours, and no reason to stop receiving
		}
		r.state.apply(e)
		switch e.Kind {
		case kindOffsets:
			r.additions++
		case kindCompacted:
			r.additions = 0
		}
	}
	return r
}

// Decode returns the ledger that the given messages of its stream make up.
func Decode(msgs []*jetstream.RawStreamMsg) *State {
	return (&reading{state: newState()}).with(msgs).state
}

package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bridge/bridge/internal/natsio"
	"github.com/bridge/bridge/internal/offsets"
)

const (
	// maxRuns keeps an entry under 100 KiB, well inside any server's max_payload.
	maxRuns = 2048
	// compactAfter is how many entries of offsets make a compaction due.
	compactAfter = 256
	// maxPadding bounds the size of a probe.
	maxPadding = 64 << 10
)

// RecordMark says that a stream has been synced up to an offset.
func (l *Ledger) RecordMark(ctx context.Context, part Part, offset uint64) error {
	return l.write(ctx, string(part), entry{Kind: kindMark, Name: string(part), Account: Account{Mark: offset}})
}

// RecordPruned says that the offsets below one are about to be removed.
func (l *Ledger) RecordPruned(ctx context.Context, part Part, below uint64) error {
	e := entry{Kind: kindFloor, Name: string(part), Account: Account{Floor: max(below, 1, l.Last().Account(part).Floor)}}
	return l.writeTwice(ctx, string(part), e)
}

// writeTwice is for an entry that nothing writes again, in case one copy is damaged.
func (l *Ledger) writeTwice(ctx context.Context, subject string, e entry) error {
	if err := l.write(ctx, subject, e); err != nil {
		return err
	}
	return l.write(ctx, subject, e)
}

// RecordLineage replaces the store's lineage.
func (l *Ledger) RecordLineage(ctx context.Context, lineage Lineage) error {
	return l.writeTwice(ctx, "store", entry{Kind: kindLineage, Lineage: lineage})
}

// RecordMoves says where recovered events went.
func (l *Ledger) RecordMoves(ctx context.Context, moves []Move) error {
	for piece := range slices.Chunk(moves, maxRuns/2) {
		if err := l.writeTwice(ctx, rand.Text(), entry{Kind: kindOffsets, Moves: piece}); err != nil {
			return err
		}
	}
	return nil
}

// Record adds the sets of offsets in change to the account of a part. Record
// offsets as removed before removing them. The change is one entry, and so
// atomic, unless it has thousands of runs.
func (l *Ledger) Record(ctx context.Context, part Part, change Account) error {
	for {
		var piece Account
		room := maxRuns
		for i, set := range change.sets() {
			n := min(room, len(*set))
			*piece.sets()[i], *set, room = (*set)[:n], (*set)[n:], room-n
		}
		if room == maxRuns {
			return nil
		}
		if err := l.writeTwice(ctx, rand.Text(), entry{Kind: kindOffsets, Name: string(part), Account: piece}); err != nil {
			return err
		}
	}
}

// RecordProgress replaces what is known of a consumer's progress.
func (l *Ledger) RecordProgress(ctx context.Context, consumer string, progress Progress) error {
	return l.write(ctx, consumer, entry{Kind: kindProgress, Name: consumer, Progress: &progress})
}

// RecordProblem says why a consumer cannot run, or with "" that it can.
func (l *Ledger) RecordProblem(ctx context.Context, consumer, problem string) error {
	return l.write(ctx, consumer, entry{Kind: kindProblem, Name: consumer, Problem: problem, At: time.Now()})
}

// RecordFinished replaces the missing events that a consumer does not need. What
// does not fit an entry counts as needed.
func (l *Ledger) RecordFinished(ctx context.Context, consumer string, finished offsets.Set) error {
	return l.write(ctx, consumer, entry{Kind: kindFinished, Name: consumer, Finished: finished[:min(len(finished), maxRuns)]})
}

// Forget drops all that is known of a consumer, which is about to be removed.
func (l *Ledger) Forget(ctx context.Context, consumer string) error {
	for _, k := range []kind{kindProgress, kindProblem, kindFinished} {
		if err := l.write(ctx, consumer, entry{Kind: k, Name: consumer}); err != nil {
			return err
		}
	}
	return nil
}

// RecordShort replaces what is known of the short replicas of a stream. It keeps
// only the first runs of what each lacks.
func (l *Ledger) RecordShort(ctx context.Context, stream string, shortfall Shortfall) error {
	e := entry{Kind: kindShort, Name: stream, Short: Shortfall{}}
	for server, lacks := range shortfall {
		e.Short[server] = lacks[:min(len(lacks), maxRuns/len(shortfall))]
	}
	return l.write(ctx, stream, e)
}

// Probe finds out whether NATS stores a message of about the given size.
func (l *Ledger) Probe(ctx context.Context, size int) error {
	return l.write(ctx, "write", entry{Kind: kindProbe, Padding: strings.Repeat(" ", min(size, maxPadding))})
}

// Compact merges the entries of offsets once there are many.
func (l *Ledger) Compact(ctx context.Context) error {
	now, err := l.read(ctx)
	if err != nil || now.additions < compactAfter {
		return err
	}
	state := now.state
	if err := errors.Join(l.Record(ctx, Events, state.Events), l.Record(ctx, Quarantine, state.Quarantine), l.RecordMoves(ctx, distinct(state.Moves))); err != nil {
		return err
	}
	source, err := natsio.Stream(ctx, l.js, l.stream)
	if err == nil {
		err = natsio.Purge(ctx, source, l.prefix+string(kindOffsets)+".*", now.sequence+1)
	}
	if err != nil {
		return err
	}
	return l.write(ctx, "last", entry{Kind: kindCompacted})
}

package consumers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/stream"
)

// rebuildTries is how often a rebuild starts again because another writer got in its way.
const rebuildTries = 5

// Rebuilt says what [Rebuild] has done. It is zero if the state was whole.
type Rebuilt struct {
	// Queued is the number of events that the consumer had read and will deliver.
	// Uncertain of them may have been delivered before.
	Queued, Uncertain uint64
	// Dead is the number of events that were made dead letters: lost dead letters,
	// and events that can no longer be delivered in order.
	Dead uint64
	// Unknown has a sentence for each thing that could not be found out.
	Unknown []string
}

// Rebuild makes a damaged consumer's state whole, from what is left of it, the
// progress in the ledger and the stored events. An event that is not known to be
// finished is delivered again or becomes a dead letter. A running instance is
// fenced, and carries on by itself. After an error or a crash, call it again.
//
// backup may be nil. It yields the messages of the consumer's stream from a backup,
// which supply the rows of pruned events.
func Rebuild(ctx context.Context, store *stream.Store, name string, backup iter.Seq2[*jetstream.RawStreamMsg, error]) (rebuilt Rebuilt, err error) {
	var saved *journal.Salvaged
	if backup != nil {
		if saved, err = journal.SalvageCopy(backup); err != nil {
			return rebuilt, fmt.Errorf("read consumer %s from the backup: %w", name, err)
		}
	}
	for range rebuildTries {
		if rebuilt, err = rebuildOnce(ctx, store, name, saved); !errors.Is(err, journal.ErrFenced) {
			break
		}
	}
	if err != nil {
		return rebuilt, fmt.Errorf("rebuild consumer %s: %w", name, err)
	}
	return rebuilt, nil
}

func rebuildOnce(ctx context.Context, store *stream.Store, name string, saved *journal.Salvaged) (rebuilt Rebuilt, err error) {
	c, err := Open(ctx, store, name)
	if err == nil && c.journal == nil {
		// A stream that seems gone may only have failed to load, and is back once it is created.
		if _, err = c.read(ctx); errors.Is(err, ErrDamaged) {
			c.journal, err = journal.Create(ctx, store.JetStream(), name, store.Replicas())
		}
	}
	if err != nil {
		return rebuilt, err
	}
	if err = Verify(ctx, store, name); errors.Is(err, ErrDamaged) {
		rebuilt, err = rewrite(ctx, store, name, c.journal, saved)
	}
	if err == nil && strings.HasPrefix(store.Ledger().Last().Problems[name], ErrDamaged.Error()) {
		err = store.Ledger().RecordProblem(ctx, name, "")
	}
	return rebuilt, err
}

func rewrite(ctx context.Context, store *stream.Store, name string, j *journal.Journal, saved *journal.Salvaged) (Rebuilt, error) {
	left, writer, err := j.Salvage(ctx)
	if err != nil {
		return Rebuilt{}, err
	}
	recorded, err := store.Ledger().Read(ctx)
	if err != nil {
		return Rebuilt{}, err
	}
	kept, err := listKept(ctx, store)
	if err != nil {
		return Rebuilt{}, err
	}
	b := newRebuilder(left, recorded.Progress[name], saved, time.Now())
	b.pruned, b.kept = offsets.Between(1, max(recorded.Events.Floor, 1)-1), offsets.Of(slices.Collect(maps.Keys(kept))...)
	if b.lostLastCommits() && strings.HasPrefix(recorded.Problems[name], ErrDamaged.Error()) {
		b.blockedAt = recorded.ProblemAt[name]
	}
	if err := b.run(storedEvents{ctx, store}); err != nil {
		return Rebuilt{}, err
	}
	// The instance that was fenced may have handlers running until its lease ends.
	if head, err := j.Head(ctx); err == nil && b.Holder != nil && head.Entry >= recorded.Progress[name].Entry {
		b.Holder.Lease -= min(b.Holder.Lease, max(0, j.OpenedAt().Sub(head.StoredAt)))
	}

	whole := &journal.State{Entry: b.entry, Tables: *b.tables}
	whole.Summary, _ = json.Marshal(b.summary) // cannot fail
	for _, o := range b.orders {
		data, _ := json.Marshal(o) // nor can this, as it was read from JSON
		whole.Orders = append(whole.Orders, data)
	}
	if err := writer.Rewrite(ctx, whole); err != nil {
		return Rebuilt{}, err
	}
	return b.report, recordProgress(ctx, store, name, newProgressTracker(b.tables).progress(whole.Entry, whole.Summary))
}

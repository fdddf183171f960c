package consumers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/stream"
)

// ErrDamaged is returned, wrapped, when a part of a consumer's state is missing or
// unreadable, or all of it. The consumer delivers nothing until [Rebuild] or
// [Consumer.Remove].
var ErrDamaged = journal.ErrDamaged

// Names returns the names of all consumers, sorted. They include those whose
// state is gone, or could never be created.
func Names(ctx context.Context, store *stream.Store) ([]string, error) {
	names, err := journal.Names(ctx, store.JetStream())
	if err != nil {
		return nil, err
	}
	recorded, err := store.Ledger().Read(ctx)
	if err != nil {
		return nil, err
	}
	names = slices.AppendSeq(slices.AppendSeq(names, maps.Keys(recorded.Progress)), maps.Keys(recorded.Problems))
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Verify reads all of a consumer's state, and returns [ErrDamaged] unless it is
// whole. The consumer may be running.
func Verify(ctx context.Context, store *stream.Store, name string) error {
	c, err := Open(ctx, store, name)
	if err == nil {
		_, err = c.readChecked(ctx, everyReplica, func(j *journal.Journal) (*journal.State, error) { return j.Check(ctx, nil) })
	}
	return err
}

// replicaSearch says when to try other replicas before damage is believed.
type replicaSearch uint8

const (
	everyReplica replicaSearch = iota
	// unlessKnown spares a blocked consumer an election at every read.
	unlessKnown
	leaderOnly
)

// readChecked returns the state that read gets from the journal, once it agrees
// with itself and with the ledger. It is empty if no journal was ever created.
func (c *Consumer) readChecked(ctx context.Context, search replicaSearch, read func(*journal.Journal) (*journal.State, error)) (s state, err error) {
	// Progress is recorded after its commit, so the ledger is read first.
	recorded, err := c.store.Ledger().Read(ctx)
	if err != nil {
		return s, err
	}
	j, err := c.openJournal(ctx)
	if errors.Is(err, journal.ErrMissing) {
		return state{tables: new(journal.Tables)}, c.explain(ctx, checkNeverRan(recorded, c.name))
	}
	if err != nil {
		return s, err
	}
	once := func() error {
		stored, err := read(j)
		if err == nil {
			s, err = decodeState(stored)
		}
		if err != nil {
			return err
		}
		if err := checkEntry(recorded, c.name, stored.Entry); err != nil {
			return err
		}
		return s.checkOrders()
	}
	if search == leaderOnly || search == unlessKnown && recorded.Problems[c.name] != "" {
		err = once()
	} else {
		err = j.OnAnyReplica(ctx, once)
	}
	return s, c.explain(ctx, err)
}

// checkNeverRan is for a consumer that has no journal.
func checkNeverRan(recorded *ledger.State, name string) error {
	if progress, ran := recorded.Progress[name]; ran && progress.Summary == nil {
		return fmt.Errorf("%w: its stream is gone", ErrDamaged)
	} else if ran {
		return fmt.Errorf("%w: its stream is gone, and it had read up to offset %d", ErrDamaged, progress.Position)
	}
	return nil
}

// noteEarlierRun tells a ledger that is newer than a consumer that the consumer has
// run, if it has left its durable behind. A removal deletes that first.
func noteEarlierRun(ctx context.Context, store *stream.Store, name string) error {
	recorded, err := store.Ledger().Read(ctx)
	if err != nil || checkNeverRan(recorded, name) != nil {
		return err
	}
	durable, err := store.JetStream().Consumer(ctx, store.Names().Stream(stream.Name), name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrNotPullConsumer) {
		return nil
	}
	if err != nil || !strings.HasPrefix(durable.CachedInfo().Config.Description, durablePrefix) {
		return err
	}
	return store.Ledger().RecordProgress(ctx, name, ledger.Progress{Entry: 1})
}

// checkEntry is given the last entry of a consumer's log.
func checkEntry(recorded *ledger.State, name string, entry uint64) error {
	if reached := recorded.Progress[name].Entry; entry < reached {
		return fmt.Errorf("%w: its log ends at entry %d, and had reached entry %d", ErrDamaged, entry, reached)
	}
	return nil
}

func (s *state) checkOrders() error {
	for i, o := range s.orders {
		if int(o.Number) != i+1 {
			return missingOrder(uint32(i + 1))
		}
	}
	if int(s.Obeyed) > len(s.orders) {
		return missingOrder(s.Obeyed)
	}
	return nil
}

func missingOrder(number uint32) error {
	return fmt.Errorf("%w: an operator's order, number %d, is missing", ErrDamaged, number)
}

// explain adds the next step to [ErrDamaged]. If a restore has closed the store
// it returns that error instead, since a restore replaces one stream at a time.
func (c *Consumer) explain(ctx context.Context, err error) error {
	if !errors.Is(err, ErrDamaged) {
		return err
	}
	if _, closed := c.store.Info(ctx); closed != nil {
		return closed
	}
	return fmt.Errorf("%w; run `bridge store repair`, or `bridge consumers remove %s` to deliver every stored event again", err, c.name)
}

// Settled returns those of the given missing offsets that a consumer does not
// need. No task or dead letter refers to them, and it had read them: its rows say
// so, or it passed them up to wholeThrough, an offset up to which the store is
// known to have been whole when it did.
func Settled(ctx context.Context, store *stream.Store, name string, of offsets.Set, wholeThrough uint64) (offsets.Set, error) {
	c, err := Open(ctx, store, name)
	if err != nil || len(of) == 0 {
		return nil, err
	}
	shards := slices.Concat(taskTable.Shards(), letterTable.Shards(), dropTable.Shards())
	s, err := c.read(ctx, shards...)
	if err != nil {
		return nil, err
	}
	if unproven := of.Without(s.unfinished()).Without(s.passed(of, wholeThrough)); len(unproven) > 0 && unproven.First() <= s.furthest() {
		if s, err = c.read(ctx, append(shards, identityTable.Shards()...)...); err != nil {
			return nil, err
		}
	}
	return of.Without(s.unfinished()).Intersect(s.passed(of, wholeThrough)), nil
}

// unfinished returns the offsets that have a task or a dead letter.
func (s *state) unfinished() offsets.Set {
	return offsets.Of(append(s.offsets(taskTable), s.offsets(letterTable)...)...)
}

// passed returns those of some offsets whose events the consumer had read.
func (s *state) passed(of offsets.Set, wholeThrough uint64) offsets.Set {
	read := s.offsets(dropTable)
	for _, row := range s.tables.All(identityTable) {
		if offset := readIdentity(row).offset; of.Has(offset) {
			read = append(read, offset)
		}
	}
	return of.Intersect(offsets.Between(1, min(s.Position, wholeThrough)).Union(offsets.Of(read...)))
}

// DeadOffsets returns the offsets of a consumer's dead letters.
func DeadOffsets(ctx context.Context, store *stream.Store, name string) (offsets.Set, error) {
	c, err := Open(ctx, store, name)
	if err != nil {
		return nil, err
	}
	s, err := c.read(ctx, letterTable.Shards()...)
	if err != nil {
		return nil, err
	}
	return offsets.Of(s.offsets(letterTable)...), nil
}

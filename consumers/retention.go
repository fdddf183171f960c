package consumers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/stream"
)

// KeptStream holds copies of the pruned events that dead letters refer to. It
// exists only once there is one.
const KeptStream = stream.KeptName

const (
	keptPrefix        = "bridge.kept."
	keptSubjectHeader = "Bridge-Subject"
	// keptOverhead is about what NATS adds to a message on disk.
	keptOverhead = 64
)

// Finished returns the offset below which every consumer has finished every
// event, and the name of the consumer that holds it there, if one does. It
// changes nothing; call [Release] before removing events.
func Finished(ctx context.Context, store *stream.Store) (below uint64, slowest string, err error) {
	needs, err := survey(ctx, store)
	return needs.below, needs.slowest, err
}

// AwaitingRepair returns the first offset of a lost event that a consumer may yet
// get, or the highest number if there is none. The events after it must stay, as
// only they tell whether it is stale by then. [Release] stops there too.
func AwaitingRepair(ctx context.Context, store *stream.Store) (uint64, error) {
	state, err := store.Ledger().Read(ctx)
	if err != nil || state.Events.Missing.Without(state.Events.Accepted).Last() < max(state.Events.Floor, 1) {
		return math.MaxUint64, err
	}
	needs, err := survey(ctx, store)
	return needs.repairFrom, err
}

// Release makes it safe to remove the events below an offset, and returns that
// offset: the lower of limit and [Finished]. Dead letters do not hold it back,
// because it copies their events to [KeptStream]. It also deletes the copies
// that are no longer needed. The events then count as pruned, and not as lost.
func Release(ctx context.Context, store *stream.Store, limit uint64) (below uint64, err error) {
	below, _, err = ReleaseWithin(ctx, store, limit, math.MaxInt64)
	return below, err
}

// ReleaseWithin is [Release] with copies of at most room bytes. If more are
// needed it reports full, and returns the offset of the first that it left out.
func ReleaseWithin(ctx context.Context, store *stream.Store, limit uint64, room int64) (below uint64, full bool, err error) {
	// A hole that is pruned before it is recorded would never be.
	if err := store.AuditHoles(ctx); err != nil {
		return 0, false, err
	}
	// Listing the copies first leaves alone those that another call makes meanwhile.
	copies, err := listKept(ctx, store)
	if err != nil {
		return 0, false, err
	}
	needs, err := survey(ctx, store)
	if err != nil {
		return 0, false, err
	}
	for offset := range copies {
		if !needs.letters[offset] && offset < needs.below {
			if err := forget(ctx, store, offset); err != nil {
				return 0, false, fmt.Errorf("delete the copy of event %d: %w", offset, err)
			}
		}
	}
	below = min(limit, needs.below, needs.repairFrom)
	missing := slices.DeleteFunc(slices.Sorted(maps.Keys(needs.letters)), func(offset uint64) bool { return offset >= below || copies[offset] })
	rest, err := keep(ctx, store, missing, room)
	if err != nil {
		return 0, false, fmt.Errorf("keep the events of dead letters: %w", err)
	}
	if full = len(rest) > 0; full {
		below = rest[0]
	}
	return below, full, store.RecordPruned(ctx, below)
}

// needs is the events that consumers may still read.
type needs struct {
	below   uint64
	slowest string
	letters map[uint64]bool
	// repairFrom is the result of [AwaitingRepair].
	repairFrom uint64
}

// addDamaged holds back what a consumer needs by its last recorded progress, which
// is everything if there is none.
func (n *needs) addDamaged(name string, progress ledger.Progress) {
	first := progress.Unfinished.Union(progress.Dead).Union(offsets.Of(progress.Position + 1)).First()
	if first < n.below {
		n.below, n.slowest = first, name
	}
}

func survey(ctx context.Context, store *stream.Store) (needs, error) {
	info, err := store.Info(ctx)
	if err != nil {
		return needs{}, err
	}
	all, err := All(ctx, store)
	if err != nil {
		return needs{}, err
	}
	n := needs{below: info.State.LastSeq + 1, letters: map[uint64]bool{}}
	for _, c := range all {
		s, err := c.read(ctx, letterTable.Shards()...)
		if errors.Is(err, ErrDamaged) {
			n.addDamaged(c.name, store.Ledger().Last().Progress[c.name])
			continue
		}
		if err != nil {
			return needs{}, fmt.Errorf("consumer %s: %w", c.name, err)
		}
		next, _, err := c.nextUnread(ctx, s.summary, math.MaxUint64)
		if err != nil {
			return needs{}, fmt.Errorf("consumer %s: %w", c.name, err)
		}
		if first := s.firstNeeded(next); first < n.below {
			n.below, n.slowest = first, c.name
		}
		for key := range s.tables.All(letterTable) {
			n.letters[keyOffset(key)] = true
		}
	}
	n.repairFrom = awaitingRepair(store.Ledger().Last(), all, n.below)
	return n, nil
}

// awaitingRepair is given the offset below which every consumer has finished.
func awaitingRepair(state *ledger.State, all []*Consumer, finished uint64) uint64 {
	first := uint64(math.MaxUint64)
	hold := func(originals offsets.Set) {
		if unpruned := originals.Intersect(offsets.Between(state.Events.Floor, first)); len(unpruned) > 0 {
			first = unpruned.First()
		}
	}
	for _, c := range all {
		hold(state.Missed(c.name))
	}
	for _, move := range state.Moves {
		if move.Copies().To >= finished {
			hold(offsets.Between(move.Original, move.Original+move.Count-1))
		}
	}
	return first
}

// firstNeeded returns the lowest offset of a task, a replay or the next unread event.
func (s *state) firstNeeded(nextUnread uint64) uint64 {
	if len(s.Sources) == 0 {
		return 1 // it is starting for the first time
	}
	first := uint64(math.MaxUint64)
	for _, offset := range []uint64{nextUnread, s.Oldest} {
		if offset != 0 {
			first = min(first, offset)
		}
	}
	for _, o := range s.orders {
		switch {
		case o.Verb != verbReplay:
		case o.Number == s.Replay:
			first = min(first, max(o.Replay.From, s.ReplayFrom, 1))
		case o.Number > s.Obeyed || (s.Replay != 0 && o.Number > s.Replay):
			first = min(first, max(o.Replay.From, 1))
		}
	}
	return first
}

// listKept returns the offsets that have a copy.
func listKept(ctx context.Context, store *stream.Store) (map[uint64]bool, error) {
	copies := map[uint64]bool{}
	for msg, err := range stream.Scan(ctx, store.JetStream(), stream.Range{Stream: store.Names().Stream(KeptStream), HeadersOnly: true}) {
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			break
		}
		if err != nil {
			return nil, err
		}
		if offset, err := strconv.ParseUint(strings.TrimPrefix(store.Names().PlainSubject(msg.Subject), keptPrefix), 10, 64); err == nil {
			copies[offset] = true
		}
	}
	return copies, nil
}

// keep copies the events at offsets as far as room bytes go, and returns the rest.
func keep(ctx context.Context, store *stream.Store, offsets []uint64, room int64) (rest []uint64, err error) {
	if len(offsets) == 0 {
		return nil, nil
	}
	js := store.JetStream()
	events, err := js.Stream(ctx, store.Names().Stream(stream.Name))
	if err != nil {
		return nil, err
	}
	if _, err := stream.EnsureStream(ctx, js, KeptStream, store.Replicas()); err != nil {
		return nil, err
	}
	for i, offset := range offsets {
		original, err := events.GetMsg(ctx, offset)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		msg := &nats.Msg{Subject: keptSubject(store, offset), Header: nats.Header{keptSubjectHeader: {store.Names().PlainSubject(original.Subject)}}, Data: original.Data}
		for name, values := range original.Header {
			if !strings.HasPrefix(name, "Nats-") {
				msg.Header[name] = values
			}
		}
		if room -= int64(msg.Size()) + keptOverhead; room < 0 {
			return offsets[i:], nil
		}
		if _, err := js.PublishMsg(ctx, msg); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func forget(ctx context.Context, store *stream.Store, offset uint64) error {
	kept, err := store.JetStream().Stream(ctx, store.Names().Stream(KeptStream))
	if err != nil {
		return err
	}
	return kept.Purge(ctx, jetstream.WithPurgeSubject(keptSubject(store, offset)))
}

func keptSubject(store *stream.Store, offset uint64) string {
	return store.Names().Subject(keptPrefix + strconv.FormatUint(offset, 10))
}

// keptEvent returns the copy of a pruned event, or [stream.ErrNotFound].
func keptEvent(ctx context.Context, store *stream.Store, offset uint64) (event.Event, error) {
	kept, err := store.JetStream().Stream(ctx, store.Names().Stream(KeptStream))
	var msg *jetstream.RawStreamMsg
	if err == nil {
		msg, err = kept.GetLastMsgForSubject(ctx, keptSubject(store, offset))
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrMsgNotFound) {
		err = stream.ErrNotFound
	}
	if err != nil {
		return event.Event{}, err
	}
	msg.Subject, msg.Sequence = msg.Header.Get(keptSubjectHeader), offset
	return stream.DecodeStored(msg)
}

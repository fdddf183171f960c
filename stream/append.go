package stream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/commit"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
)

// errOriginalLost means that NATS remembers an identity but not its event.
var errOriginalLost = errors.New("the original is lost")

// Append stores e unless its identity is already there, and returns once the
// one or the other is on disk. After an error e may yet be stored, and its
// body must not be reused.
func (s *Store) Append(ctx context.Context, e event.Event) (event.Receipt, error) {
	receipts, err := s.AppendAll(ctx, []event.Event{e})
	if err != nil {
		return event.Receipt{}, err
	}
	return receipts[0], nil
}

// AppendAll is [Store.Append] for the events of one request, in their order.
func (s *Store) AppendAll(ctx context.Context, events []event.Event) ([]event.Receipt, error) {
	if len(events) == 0 {
		return nil, nil
	}
	msgs, size := make([]*nats.Msg, len(events)), int64(0)
	for i, e := range events {
		msgs[i], size = s.Names().encode(e), size+diskCost(e.Body)
	}
	done, err := s.admit(ctx, size)
	if err != nil {
		return nil, err
	}
	defer done()
	return s.append(ctx, events, msgs)
}

func (s *Store) append(ctx context.Context, events []event.Event, msgs []*nats.Msg) ([]event.Receipt, error) {
	acks, err := s.events.write(ctx, func() ([]commit.Ack, error) { return s.writer.PublishInOrder(ctx, msgs) })
	if err != nil {
		s.refusedSize.Store(int64(msgs[0].Size()) + recordOverhead)
		return nil, fmt.Errorf("store event: %w", err)
	}
	if s.refusedSize.Load() != 0 && !acks[0].Duplicate {
		s.refusedSize.Store(0)
	}
	receipts := make([]event.Receipt, len(events))
	var lost []int
	var moves []ledger.Move
	for i, e := range events {
		switch receipts[i], err = s.receipt(ctx, e, acks[i]); {
		case errors.Is(err, errOriginalLost):
			lost = append(lost, i)
		case err != nil:
			return nil, err
		case e.RecoveredFrom != 0 && receipts[i].Outcome != event.Conflicting:
			moves = ledger.AppendMove(moves, e.RecoveredFrom, receipts[i].Offset)
		}
	}
	if err := s.ledger.RecordMoves(ctx, moves); err != nil {
		return nil, err
	}
	if len(lost) > 0 {
		if err := s.replaceLost(ctx, events, receipts, lost); err != nil {
			return nil, err
		}
	}
	return receipts, nil
}

// receipt tells a repeat from a conflict by reading the original, so that the
// answer is the same after a restart and from every copy of the bridge.
func (s *Store) receipt(ctx context.Context, e event.Event, ack commit.Ack) (event.Receipt, error) {
	receipt := event.Receipt{Outcome: event.Repeated, Offset: ack.Sequence}
	switch known := &s.ledger.Last().Events; {
	case !ack.Duplicate:
		s.bodies.add(ack.Sequence, e.Body)
		return event.Receipt{Outcome: event.Stored, Offset: ack.Sequence}, nil
	case known.Missing.Has(ack.Sequence), known.Reused.Has(ack.Sequence):
		return receipt, errOriginalLost
	case s.bodies.has(ack.Sequence, e.Body):
		return receipt, nil
	}
	original, err := s.events.get(ctx, ack.Sequence)
	if errors.Is(err, ErrNotFound) {
		state, err := s.ledger.Read(ctx)
		if err == nil && !state.Events.RemovedOnRequest(ack.Sequence) {
			err = errOriginalLost
		}
		return receipt, err
	}
	if err == nil && !bytes.Equal(original.Data, e.Body) {
		receipt.Outcome = event.Conflicting
	}
	return receipt, err
}

// replaceLost stores again the events at the given indexes, whose receipts name
// a lost original, and gives them new receipts. NATS still knows their message
// ids, so each gets another, which is the same on every retry.
func (s *Store) replaceLost(ctx context.Context, events []event.Event, receipts []event.Receipt, lost []int) error {
	state, err := s.ledger.Read(ctx)
	if err != nil {
		return err
	}
	copies, msgs, originals := make([]event.Event, len(lost)), make([]*nats.Msg, len(lost)), make([]uint64, len(lost))
	for n, i := range lost {
		copies[n], originals[n] = events[i], receipts[i].Offset
		if !state.Events.Reused.Has(originals[n]) {
			copies[n].RecoveredFrom = cmp.Or(copies[n].RecoveredFrom, originals[n])
		}
		msgs[n] = s.Names().encode(copies[n])
		msgs[n].Header.Set(jetstream.MsgIDHeader, copies[n].Key()+"."+strconv.FormatUint(originals[n], 10))
	}
	// Another body does not make up for the lost one. Where that is not known, a repair decides.
	var same []uint64
	for n := range copies {
		if s.bodies.has(originals[n], copies[n].Body) {
			same = append(same, originals[n])
		}
	}
	replaced, err := s.append(ctx, copies, msgs)
	if err != nil {
		return err
	}
	for n, i := range lost {
		receipts[i] = replaced[n]
	}
	account := state.Events
	return s.ledger.Record(ctx, ledger.Events, ledger.Account{
		Missing:   offsets.Of(originals...).Without(account.Missing).Without(account.Reused),
		Recovered: offsets.Of(same...).Without(account.Recovered).Without(account.Reused),
	})
}

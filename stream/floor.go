package stream

import (
	"context"
	"maps"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/natsio"
	"github.com/bridge/bridge/internal/offsets"
)

// floorKey is a stream's own copy of the ledger's floor, in its metadata. Without
// it a damaged ledger would take pruned events for lost, or lost ones for pruned,
// and a full account, which refuses the ledger's entries, could not be pruned.
const floorKey = "bridge.floor"

func floorOf(info *jetstream.StreamInfo) uint64 {
	floor, _ := strconv.ParseUint(info.Config.Metadata[floorKey], 10, 64) // 0 if there is none
	return floor
}

// RecordPruned says that the events below an offset are about to be removed.
func (s *Store) RecordPruned(ctx context.Context, below uint64) error {
	if err := s.events.keepFloor(ctx, below); err != nil {
		return err
	}
	_ = s.events.openAccount(ctx) // or the next audit does, when there is room
	return nil
}

// keepFloor raises the floor in the stream's metadata.
func (t *tracked) keepFloor(ctx context.Context, floor uint64) error {
	_, err := natsio.Ask(ctx, func(ctx context.Context) (jetstream.Stream, error) {
		info, err := t.info(ctx)
		if err != nil || floorOf(info) >= floor {
			return nil, err
		}
		config := info.Config
		config.Metadata = map[string]string{}
		maps.Copy(config.Metadata, info.Config.Metadata)
		config.Metadata[floorKey] = strconv.FormatUint(floor, 10)
		return t.js.UpdateStream(ctx, config)
	})
	return err
}

// openAccounts starts the ledger of a store that has none, and brings the two copies
// of the floor in line.
func (s *Store) openAccounts(ctx context.Context) error {
	for _, t := range s.tracked() {
		if err := t.openAccount(ctx); err != nil {
			return err
		}
	}
	state, err := s.ledger.Read(ctx)
	if err != nil || len(state.Lineage) > 0 {
		return err
	}
	return s.ledger.RecordLineage(ctx, state.Lineage.Next(0, 0))
}

// openAccount takes a stream that has no floor as it is now: all before its first
// message was pruned, and any gap in the quarantine was released or dropped.
func (t *tracked) openAccount(ctx context.Context) error {
	state, err := t.ledger.Read(ctx)
	if err != nil {
		return err
	}
	info, err := t.info(ctx)
	if err != nil {
		return err
	}
	recorded, kept := state.Account(t.part).Floor, floorOf(info)
	floor := max(recorded, kept)
	if floor == 0 {
		floor = max(info.State.FirstSeq, 1)
	}
	if recorded == 0 && t.part == ledger.Quarantine && info.State.NumDeleted > 0 {
		held, last, err := t.listed(ctx)
		if err == nil {
			err = t.ledger.Record(ctx, t.part, ledger.Account{Removed: offsets.Between(1, last).Without(held)})
		}
		if err != nil {
			return err
		}
	}
	if recorded < floor {
		if err := t.ledger.RecordPruned(ctx, t.part, floor); err != nil {
			return err
		}
	}
	if kept < floor && t.part == ledger.Events {
		return t.keepFloor(ctx, floor)
	}
	return nil
}

// LedgerWasLost reports whether the ledger was missing when [Provision] opened a
// store that has had one.
func (s *Store) LedgerWasLost() bool { return s.ledgerWasLost }

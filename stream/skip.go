package stream

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/natsio"
	"github.com/bridge/bridge/internal/offsets"
)

// skipMargin is how many offsets a stream that has lost its end skips beyond the
// highest that is known to be given out, since that knowledge may be a moment old.
var skipMargin = map[ledger.Part]uint64{ledger.Events: 10_000, ledger.Quarantine: 100}

// skipAhead takes a stream that seems to end before target beyond it.
func (t *tracked) skipAhead(ctx context.Context, account ledger.Account, target uint64) error {
	// Only a write shows the true end. A server that has just stopped leading may not know it.
	if err := t.sweep(ctx); err != nil { // which also makes room for it
		return err
	}
	last, err := t.writeFiller(ctx)
	if err != nil {
		return err
	}
	if last <= target {
		reused, err := t.reusedBefore(ctx, last)
		if err != nil {
			return err
		}
		end := t.skipEnd(account, target)
		skipped := offsets.Between(target+1, end)
		lost := account.Expected(target).Intersect(offsets.Between(last, target).Union(reused))
		if err := t.ledger.Record(ctx, t.part, ledger.Account{Missing: lost, Reused: reused, Removed: skipped, Skipped: skipped}); err != nil {
			return err
		}
		if err := t.advance(ctx, target, end); err != nil {
			return err
		}
	}
	return t.sweep(ctx)
}

// skipEnd returns the last offset to skip. It is a round number, so that bridges
// whose knowledge differs a little choose the same.
func (t *tracked) skipEnd(account ledger.Account, target uint64) uint64 {
	if account.Skipped.Has(target) && t.synced.Load() < target {
		return target // another bridge is skipping, or was when it crashed
	}
	margin := skipMargin[t.part]
	step := margin / 10
	return (target + margin + step - 1) / step * step
}

// reusedBefore returns the newest offsets below one that hold another message than
// they did at the last checkpoint: a write whose answer never came.
func (t *tracked) reusedBefore(ctx context.Context, offset uint64) (offsets.Set, error) {
	end := min(offset-1, t.checked.offset)
	first := end + 1
	for ; first > 1; first-- {
		msg, err := t.get(ctx, first-1)
		if errors.Is(err, ErrNotFound) || err == nil && !msg.Time.After(t.checked.at) {
			break
		}
		if err != nil {
			return nil, err
		}
	}
	return offsets.Between(first, end), nil
}

// advance takes a stream to end, after the ledger has recorded the skip from target.
//
// A purge does that at once, but only for a stream that holds nothing, and that no
// other bridge has yet taken beyond target. Any that does so later reads the ledger
// afterwards, finds this end, and stores no event below it.
func (t *tracked) advance(ctx context.Context, target, end uint64) error {
	info, err := t.details(ctx, jetstream.WithSubjectFilter(t.filler))
	if err != nil {
		return err
	}
	state := info.State
	skipped := t.ledger.Last().Account(t.part).Skipped
	if state.LastSeq <= target && !skipped.Has(state.LastSeq) && state.Msgs == state.Subjects[t.filler] {
		return natsio.Purge(ctx, t.source(), "", end+1)
	}
	return t.fillTo(ctx, state.LastSeq, end)
}

// correctSkip records as missing the skipped offsets that were given out after all,
// which the process that skipped them did not know.
func (t *tracked) correctSkip(ctx context.Context, account ledger.Account, given uint64) error {
	for _, run := range account.Skipped {
		if run.From <= given && given <= run.To {
			return t.ledger.Record(ctx, t.part, ledger.Account{Missing: offsets.Between(run.From, given).Without(account.Missing)})
		}
	}
	return nil
}

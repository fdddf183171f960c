package stream

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/natsio"
	"github.com/bridge/bridge/internal/offsets"
)

// skipMargin is how many offsets a stream that has lost its end skips beyond the
// highest that is known to be given out, since that knowledge may be a moment old.
var skipMargin = map[ledger.Part]uint64{ledger.Events: 10_000, ledger.Quarantine: 100}

// UseFolders says that this process runs the server, which keeps its streams in
// dir and syncs them whenever it starts. Call it before the first write.
func (s *Store) UseFolders(dir string) {
	for _, t := range s.tracked() {
		t.markFile.path = filepath.Join(dir, t.name, markFileName)
	}
}

// Resume makes sure that no offset is given out twice. If a stream ends before
// an offset that was acknowledged, it records the loss and skips ahead. read is
// an event's offset that the caller knows to have been given out, or 0.
//
// Writes do this by themselves whenever NATS may have restarted.
func (s *Store) Resume(ctx context.Context, read uint64) error {
	s.events.raise(read)
	for _, t := range s.tracked() {
		if err := t.filling.with(ctx, func() error { return t.resume(ctx) }); err != nil {
			return err
		}
	}
	return nil
}

func (t *tracked) resumeIfDue(ctx context.Context) error {
	if t.resumedAt.Load() == t.connection() {
		return nil
	}
	return t.filling.with(ctx, func() error {
		if t.resumedAt.Load() == t.connection() {
			return nil
		}
		return t.resume(ctx)
	})
}

// resume is [Store.Resume] for one stream. The caller holds filling.
func (t *tracked) resume(ctx context.Context) error {
	connection := t.connection()
	t.raise(t.markFile.read())
	for {
		// What should be there is read first, or a write in between would look lost.
		state, err := t.ledger.Read(ctx)
		if err != nil {
			return err
		}
		account := state.Account(t.part)
		t.raise(account.Mark)
		target := max(t.synced.Load(), account.Removed.Last(), account.Missing.Last(), max(account.Floor, 1)-1)
		info, err := t.info(ctx)
		if err == nil {
			_, err = leaderOf(info)
		}
		if err != nil {
			return err
		}
		if last := info.State.LastSeq; last >= target {
			t.resumed(connection, last)
			return nil
		}
		t.resumedAt.Store(0)
		t.markFile.close() // its folder may have been replaced
		if err := t.skipAhead(ctx, account, target); err != nil {
			t.failed(err)
			return fmt.Errorf("stream %s has lost its newest messages, and could not skip their offsets: %w", t.name, err)
		}
	}
}

func (t *tracked) resumed(connection, last uint64) {
	ownServerStarted := t.markFile.path != "" && t.startedAt != connection
	if ownServerStarted {
		t.failure.Store(nil)
	}
	if ownServerStarted || t.replicated() {
		t.raise(last)
	}
	t.vouching.Do(t.vouch)
	t.startedAt = connection
	t.resumedAt.Store(connection)
}

// skipAhead takes a stream that seems to end before target beyond it.
func (t *tracked) skipAhead(ctx context.Context, account ledger.Account, target uint64) error {
	// Only a write shows the true end. A server that has just stopped leading may not know it.
	last, err := t.writeFiller(ctx)
	if err != nil {
		return err
	}
	if last <= target {
		// An offset that was only skipped needs no margin, as when another bridge is doing this too.
		end := target
		if !account.Removed.Has(target) {
			end += skipMargin[t.part]
		}
		change := ledger.Account{Missing: account.Expected(target).Without(offsets.Between(1, last-1)), Removed: offsets.Between(target+1, end)}
		if err := t.ledger.Record(ctx, t.part, change); err != nil {
			return err
		}
		if err := t.advance(ctx, end); err != nil {
			return err
		}
	}
	return t.sweep(ctx)
}

// advance makes a stream end at an offset that the ledger has as skipped.
//
// A purge does that at once, but only for a stream that holds nothing. No other
// bridge can store an event below end between the look and the purge: it reads the
// ledger after its own advance, and so finds this end before it writes.
func (t *tracked) advance(ctx context.Context, end uint64) error {
	info, err := t.details(ctx, jetstream.WithSubjectFilter(t.filler))
	if err != nil {
		return err
	}
	if info.State.LastSeq < end && info.State.Msgs == info.State.Subjects[t.filler] {
		return natsio.Purge(ctx, t.source(), "", end+1)
	}
	return t.fillTo(ctx, info.State.LastSeq, end)
}

// RecordMarks writes to the ledger how far the streams are known to be synced,
// so that other processes can tell when they have gone back.
func (s *Store) RecordMarks(ctx context.Context) error {
	state, err := s.ledger.Read(ctx)
	if err != nil {
		return err
	}
	for _, t := range s.tracked() {
		if mark := t.synced.Load(); mark > state.Account(t.part).Mark {
			err = errors.Join(err, s.ledger.RecordMark(ctx, t.part, mark))
		}
	}
	return err
}

// openAccounts starts the ledger of a store that has none.
func (s *Store) openAccounts(ctx context.Context) error {
	for _, t := range s.tracked() {
		if err := t.openAccount(ctx); err != nil {
			return err
		}
	}
	return nil
}

// openAccount takes the stream as it is now: all before its first message was
// pruned, and any gap in the quarantine is a request that was released or dropped.
func (t *tracked) openAccount(ctx context.Context) error {
	state, err := t.ledger.Read(ctx)
	if err != nil || state.Account(t.part).Floor != 0 {
		return err
	}
	info, err := t.info(ctx)
	if err != nil {
		return err
	}
	if t.part == ledger.Quarantine && info.State.NumDeleted > 0 {
		held, last, err := t.listed(ctx)
		if err == nil {
			err = t.ledger.Record(ctx, t.part, ledger.Account{Removed: offsets.Between(1, last).Without(held)})
		}
		if err != nil {
			return err
		}
	}
	return t.ledger.RecordPruned(ctx, t.part, info.State.FirstSeq)
}

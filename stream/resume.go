package stream

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"
)

const (
	// markInterval is how old the ledger's mark may be.
	markInterval = time.Second
	// reconnectTime lets the other processes connect again after a server's restart.
	reconnectTime = 500 * time.Millisecond
)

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
	evidence := map[*tracked]uint64{s.events: read}
	for _, t := range s.tracked() {
		if err := t.filling.with(ctx, func() error { return t.resume(ctx, evidence[t]) }); err != nil {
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
		return t.resume(ctx, 0)
	})
}

// checkpoint says that the offsets up to one were given out before a time by the
// server's clock.
type checkpoint struct {
	offset uint64
	at     time.Time
}

// resume is [Store.Resume] for one stream. The caller holds filling.
func (t *tracked) resume(ctx context.Context, read uint64) error {
	connection := t.connection()
	t.raise(t.markFile.read())
	for confirmed := false; ; {
		// What should be there is read first, or a write in between would look lost.
		state, err := t.ledger.Read(ctx)
		if err != nil {
			return err
		}
		account, given := state.Account(t.part), max(t.given.Load(), read)
		known := max(t.synced.Load(), account.Mark, read)
		target := max(known, account.Removed.Last(), account.Missing.Last(), max(account.Floor, 1)-1)
		info, err := t.info(ctx)
		if err == nil {
			_, err = leaderOf(info)
		}
		if err != nil {
			return err
		}
		last := info.State.LastSeq
		switch {
		case last >= target && !confirmed && t.mayHaveMissedWrites(connection):
			confirmed = true
			t.askOthers(ctx, last+1, reconnectTime)
		case last >= target:
			t.raise(known)
			t.checked = checkpoint{known, info.TimeStamp}
			t.resumed(connection, last)
			return t.correctSkip(ctx, account, given)
		case !confirmed: // a restore that is undone replaces the ledger and the stream in turn
			confirmed = true
		default:
			t.raise(known)
			t.resumedAt.Store(0)
			t.markFile.close() // its folder may have been replaced
			if err := t.skipAhead(ctx, account, target); err != nil {
				t.failed(err)
				return fmt.Errorf("stream %s has lost its newest messages, and could not skip their offsets: %w", t.name, err)
			}
		}
	}
}

// mayHaveMissedWrites reports whether a single server that others write to may have
// restarted. One of them may then know of offsets that it has lost.
func (t *tracked) mayHaveMissedWrites(connection uint64) bool {
	return t.markFile.path == "" && !t.replicated() && t.startedAt != 0 && t.startedAt != connection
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

// RecordMarks writes to the ledger how far the streams are known to be synced,
// so that other processes can tell when they have gone back. A store does this
// by itself a moment after it has written, and when it is closed.
func (s *Store) RecordMarks(ctx context.Context) error {
	return errors.Join(s.events.recordMark(ctx), s.quarantine.recordMark(ctx))
}

func (t *tracked) recordMark(ctx context.Context) error {
	mark := t.synced.Load()
	if mark <= t.ledger.Last().Account(t.part).Mark {
		return nil
	}
	return t.ledger.RecordMark(ctx, t.part, mark)
}

// flushMark records the mark if that is due. The next write makes up for a failure.
func (t *tracked) flushMark() {
	if t.markDue.CompareAndSwap(true, false) {
		ctx, cancel := context.WithTimeout(context.Background(), markInterval)
		defer cancel()
		_ = t.recordMark(ctx)
	}
}

package storage

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/backup"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/stream/embedded"
)

// markWait covers the time until a serving bridge next records its marks.
const markWait = 1500 * time.Millisecond

// Scrub runs a scrub of the embedded server's files, and has the ledger record
// the events and quarantined requests that are not intact on disk. Reading them
// from NATS would not show that, as it answers from its cache.
func (s *Storage) Scrub(ctx context.Context, scrub func() (embedded.Scrubbed, error)) ([]embedded.DamagedFile, error) {
	before := map[ledger.Part]syncedPart{}
	for _, part := range ledger.Parts {
		synced, err := s.syncedPart(ctx, part)
		if err != nil {
			return nil, err
		}
		before[part] = synced
	}
	// A restore writes without syncing, and brings the marks of another store.
	restoring, err := backup.Restoring(ctx, s.js)
	if err != nil {
		return nil, err
	}
	found, err := scrub()
	if err != nil || restoring {
		return found.Damaged, err
	}
	for _, part := range ledger.Parts {
		now, err := s.PartInfo(ctx, part)
		if err == nil && now.Created.Equal(before[part].Created) {
			err = s.AuditRange(ctx, part, 1, before[part].last, found.Intact[now.Config.Name])
		}
		if err != nil {
			return found.Damaged, err
		}
	}
	return found.Damaged, nil
}

// syncedPart is a stream, with an offset up to which it is known to be in its files.
type syncedPart struct {
	*jetstream.StreamInfo
	last uint64
}

// syncedPart goes by the ledger's mark, as NATS counts a message before it writes it.
func (s *Storage) syncedPart(ctx context.Context, part ledger.Part) (syncedPart, error) {
	info, err := s.PartInfo(ctx, part)
	if err != nil {
		return syncedPart{}, err
	}
	for deadline := time.Now().Add(markWait); ; time.Sleep(commandPoll) {
		state, err := s.Ledger().Read(ctx)
		if err != nil {
			return syncedPart{}, err
		}
		account := state.Account(part)
		// A process that runs the server has just read its files, or scrubs them again later.
		if account.Expected(info.State.LastSeq).Last() <= account.Mark || s.Server != nil || time.Now().After(deadline) {
			return syncedPart{info, min(account.Mark, info.State.LastSeq)}, nil
		}
	}
}

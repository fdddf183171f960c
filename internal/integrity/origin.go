package integrity

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/bits"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/backup"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/stream"
)

// verifyBackup returns a reader of those messages of a backup whose offsets mean
// the same in the store, or nil if there is no backup. In another store's, and in
// this one's from after a point that it was restored to, they stand for others.
func verifyBackup(ctx context.Context, store *stream.Store, file *backup.File, force bool) (func(name string) Messages, error) {
	if file == nil {
		return nil, nil
	}
	ours, theirs := store.Ledger().Last().Lineage, file.Ledger.Lineage
	events, related := ours.Shared(theirs, ledger.Events)
	if related {
		quarantine, _ := ours.Shared(theirs, ledger.Quarantine)
		return func(name string) Messages {
			switch name {
			case stream.Name:
				return through(events, file.Messages(name))
			case stream.QuarantineName:
				return through(quarantine, file.Messages(name))
			}
			if file.LastOffset > events {
				return nil // it may refer to the other events
			}
			return file.Messages(name)
		}, nil
	}
	// A backup may be older than the store's ledger.
	shared, err := compareEvents(ctx, store, file)
	if err == nil && shared == 0 && !force {
		err = errors.New("nothing shows that the backup is of this store, as the two have no intact event in common; nothing was taken from it\n" +
			"pass --force if you are sure, since another store's events would be delivered")
	}
	return file.Messages, err
}

func through(last uint64, messages Messages) Messages {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		for msg, err := range messages {
			if err == nil && msg.Sequence > last || !yield(msg, err) {
				return
			}
		}
	}
}

// compareEvents counts the offsets at which both the backup and the store have an
// event. It compares the neighbours of each gap and a sample, and fails if any differ.
func compareEvents(ctx context.Context, store *stream.Store, file *backup.File) (shared uint64, err error) {
	account := store.Ledger().Last().Events
	info, err := store.Info(ctx)
	if err != nil {
		return 0, err
	}
	intact, lost := account.Expected(info.State.LastSeq), account.Lost()
	for msg, err := range file.Messages(stream.Name) {
		if err != nil {
			return 0, err
		}
		saved, err := stream.DecodeStored(msg)
		if err != nil || !intact.Has(msg.Sequence) {
			continue
		}
		shared++
		if bits.OnesCount64(shared) > 1 && !lost.Has(msg.Sequence-1) && !lost.Has(msg.Sequence+1) {
			continue
		}
		switch stored, err := store.Event(ctx, msg.Sequence); {
		case errors.Is(err, stream.ErrNotFound): // pruned just now
			shared--
		case err != nil:
			return 0, err
		case stored.Key() != saved.Key() || !stored.ReceivedAt.Equal(saved.ReceivedAt) || !bytes.Equal(stored.Body, saved.Body):
			return 0, fmt.Errorf("the backup is of another store: it has another event at offset %d; nothing was taken from it", msg.Sequence)
		}
	}
	return shared, nil
}

package integrity

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/bits"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/backup"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/stream"
)

// sources returns the places where the lost messages of a part may still be.
func sources(ctx context.Context, store *stream.Store, part ledger.Part, lost offsets.Set, opts RepairOptions) ([]Messages, error) {
	info, err := store.PartInfo(ctx, part)
	if err != nil {
		return nil, err
	}
	span := stream.Range{Stream: info.Config.Name, From: lost.First(), To: lost.Last()}
	// An offset that was reused may still hold the message that was refused.
	reused := store.Ledger().Last().Account(part).Reused
	own := func(span stream.Range) Messages {
		return merge(lost.Without(reused), []Messages{stream.Scan(ctx, store.JetStream(), span)})
	}
	found := []Messages{own(span)}
	if info.Cluster != nil {
		for _, replica := range info.Cluster.Replicas {
			if span.Replica = replica.Name; isUp(replica) {
				found = append(found, own(span))
			}
		}
	}
	plain := store.Names().PlainStream(info.Config.Name)
	elsewhere := []func(string) Messages{opts.SetAside}
	if opts.Backup != nil {
		elsewhere = append(elsewhere, opts.Backup.Messages)
	}
	for _, messages := range elsewhere {
		if messages == nil {
			continue
		}
		found = append(found, messages(plain))
		if kept := messages(stream.KeptName); kept != nil && part == ledger.Events {
			found = append(found, asEvents(kept))
		}
	}
	return found, nil
}

// asEvents turns the copies that were kept for dead letters back into events.
func asEvents(kept Messages) Messages {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		for msg, err := range kept {
			if err == nil {
				msg = consumers.KeptOriginal(msg)
			}
			if !yield(msg, err) {
				return
			}
		}
	}
}

// merge yields each wanted message that any source has, once, lowest first. The
// order matters, since a recovered event is stale behind a later one.
func merge(wanted offsets.Set, sources []Messages) Messages {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		var cursors []*cursor
		for _, source := range sources {
			next, stop := iter.Pull2(source)
			defer stop()
			cursors = append(cursors, &cursor{next: next})
		}
		var given offsets.Set
		for {
			var lowest *cursor
			for _, c := range cursors {
				if err := c.seek(wanted, given); err != nil {
					yield(nil, err)
					return
				}
				if c.msg != nil && (lowest == nil || c.msg.Sequence < lowest.msg.Sequence) {
					lowest = c
				}
			}
			if lowest == nil || !yield(lowest.msg, nil) {
				return
			}
			if sequence := lowest.msg.Sequence; sequence > given.Last() {
				given.Append(sequence)
			} else {
				given = given.Union(offsets.Of(sequence))
			}
		}
	}
}

// cursor stands on a message of a source, or on nil before the first and after the last.
type cursor struct {
	next func() (*jetstream.RawStreamMsg, error, bool)
	msg  *jetstream.RawStreamMsg
}

func (c *cursor) seek(wanted, given offsets.Set) (err error) {
	for more := true; more && (c.msg == nil || !wanted.Has(c.msg.Sequence) || given.Has(c.msg.Sequence)); {
		if c.msg, err, more = c.next(); err != nil {
			return err
		}
	}
	return nil
}

// checkOrigin returns an error if a backup is of another store, whose offsets
// stand for other events. It compares the neighbours of each gap, and a sample.
func checkOrigin(ctx context.Context, store *stream.Store, file *backup.File) error {
	account := store.Ledger().Last().Events
	info, err := store.Info(ctx)
	if err != nil {
		return err
	}
	intact, lost := account.Expected(info.State.LastSeq), account.Lost()
	var shared uint64
	for msg, err := range file.Messages(stream.Name) {
		if err != nil {
			return err
		}
		if !intact.Has(msg.Sequence) {
			continue
		}
		shared++
		if bits.OnesCount64(shared) > 1 && !lost.Has(msg.Sequence-1) && !lost.Has(msg.Sequence+1) {
			continue
		}
		saved, err := stream.DecodeStored(msg)
		if err != nil {
			continue
		}
		switch stored, err := store.Event(ctx, msg.Sequence); {
		case errors.Is(err, stream.ErrNotFound): // pruned just now
		case err != nil:
			return err
		case stored.Key() != saved.Key() || !stored.ReceivedAt.Equal(saved.ReceivedAt) || !bytes.Equal(stored.Body, saved.Body):
			return fmt.Errorf("the backup is of another store: it has another event at offset %d; nothing was taken from it", msg.Sequence)
		}
	}
	return nil
}

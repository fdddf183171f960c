package integrity

import (
	"context"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/stream"
)

// sources returns the places where the lost messages of a part may still be.
func sources(ctx context.Context, store *stream.Store, part ledger.Part, lost offsets.Set, elsewhere []func(stream string) Messages) ([]Messages, error) {
	info, err := store.PartInfo(ctx, part)
	if err != nil {
		return nil, err
	}
	if config := info.Config; config.Discard == jetstream.DiscardOld && (config.MaxMsgs > 0 || config.MaxBytes > 0) {
		return nil, fmt.Errorf("stream %s has been set to discard old messages, so storing one would delete another; "+
			"restart `bridge serve`, which sets that right", config.Name)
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
	for _, messages := range elsewhere {
		if messages == nil {
			continue
		}
		found = append(found, messages(plain))
		if copies := lostCopies(store.Ledger().Last().Moves, lost); len(copies) > 0 && part == ledger.Events {
			found = append(found, asCopies(messages(plain), copies))
		}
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

// lostCopies returns the recovered events that are lost again: for each first
// offset, the one that it was lost at.
func lostCopies(moves []ledger.Move, lost offsets.Set) map[uint64]uint64 {
	copies := map[uint64]uint64{}
	for _, move := range moves {
		for offset := range lost.Intersect(offsets.Set{move.Copies()}).All() {
			copies[move.Original+offset-move.Copy] = offset
		}
	}
	return copies
}

// asCopies yields the events that have lost copies, each as that copy.
func asCopies(events Messages, copies map[uint64]uint64) Messages {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		for msg, err := range events {
			if err != nil {
				yield(nil, err)
				return
			}
			e, err := stream.DecodeStored(msg)
			if offset := copies[e.OriginalOffset()]; err == nil && offset != 0 && !yield(stream.AsCopy(msg, e.OriginalOffset(), offset), nil) {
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

package backup

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/natsio"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/internal/retention"
	"github.com/bridge/bridge/stream"
)

// copier writes a store's streams.
type copier struct {
	*writer
	store    *stream.Store
	progress Progress
	summary  Summary
	// removed is for the [ending].
	removed map[ledger.Part]offsets.Set
	outset  *ledger.State
}

// copyStore copies whatever refers to events before the events, so that nothing
// refers past their end. Nothing refers to before their start either, if that
// stays where it is from the outset: what was pruned earlier had been finished,
// or has its copy among those kept for dead letters, which go first.
func (c *copier) copyStore(ctx context.Context) error {
	outset, err := c.store.Info(ctx)
	if err != nil {
		return err
	}
	c.outset, c.removed = c.store.Ledger().Last(), map[ledger.Part]offsets.Set{}
	// The ledger goes first, as it must expect no more than the file holds.
	for _, name := range []string{stream.LedgerName, stream.KeptName} {
		if err := c.copyWhole(ctx, name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
	}
	if err := c.copyConsumers(ctx); err != nil {
		return err
	}
	durables, err := retention.Durables(ctx, c.store)
	if err != nil {
		return err
	}
	quarantine, err := c.store.PartInfo(ctx, ledger.Quarantine)
	if err != nil {
		return err
	}
	if c.summary.Quarantined, err = c.copyPart(ctx, ledger.Quarantine, quarantine, nil, nil); err != nil {
		return err
	}
	if err := c.copyEvents(ctx, max(outset.State.FirstSeq, 1), durables); err != nil {
		return err
	}
	return c.noteLosses(ctx)
}

func (c *copier) copyConsumers(ctx context.Context) error {
	names, err := consumers.Names(ctx, c.store)
	if err != nil {
		return err
	}
	for _, name := range names {
		switch err := c.copyConsumer(ctx, name); {
		case err == nil:
			c.summary.Consumers++
		case !errors.Is(err, jetstream.ErrStreamNotFound) && !errors.Is(err, consumers.ErrNotFound):
			return fmt.Errorf("consumer %s: %w", name, err)
		}
	}
	return nil
}

func (c *copier) copyConsumer(ctx context.Context, name string) error {
	err := consumers.Verify(ctx, c.store, name)
	if errors.Is(err, consumers.ErrDamaged) {
		c.summary.Gaps = append(c.summary.Gaps, "consumer "+name+": "+err.Error())
		return c.copyWhole(ctx, stream.JournalPrefix+name)
	}
	if err != nil {
		return err
	}
	consumer, err := consumers.Open(ctx, c.store, name)
	if err != nil {
		return err
	}
	state, err := natsio.Stream(ctx, c.store.JetStream(), c.store.Names().Stream(stream.JournalPrefix+name))
	if err == nil {
		_, err = c.copy(section{Config: state.CachedInfo().Config}, consumer.Export(ctx), nil)
	}
	return err
}

// copyWhole copies a stream in which a newer message may replace an older one,
// and so reads on while new ones come.
func (c *copier) copyWhole(ctx context.Context, plain string) error {
	js := c.store.JetStream()
	source, err := natsio.Stream(ctx, js, c.store.Names().Stream(plain))
	if err != nil {
		return err
	}
	info := source.CachedInfo()
	_, err = c.copy(section{Config: info.Config}, func(yield func(*jetstream.RawStreamMsg, error) bool) {
		span := stream.Range{Stream: info.Config.Name, From: 1}
		for pass, from := 0, uint64(0); pass < attempts && from != span.From; pass++ {
			from = span.From
			for msg, err := range stream.Scan(ctx, js, span) {
				if !yield(msg, err) || err != nil {
					return
				}
				span.From = msg.Sequence + 1
			}
		}
	}, nil)
	return err
}

// copyPart copies the events or the quarantine up to the last message that info
// knows of, and has the ledger record any that it could not read.
func (c *copier) copyPart(ctx context.Context, part ledger.Part, info *jetstream.StreamInfo, durables []retention.Durable, each func(sequence, count uint64) error) (uint64, error) {
	var read offsets.Set
	last := info.State.LastSeq
	messages := c.store.Scan(ctx, stream.Range{Stream: info.Config.Name, To: last})
	count, err := c.copy(section{info.Config, last, durables}, messages, func(sequence, count uint64) error {
		if read.Append(sequence); each == nil {
			return nil
		}
		return each(sequence, count)
	})
	if err != nil {
		return 0, err
	}
	if err := c.store.AuditRange(ctx, part, 1, last, read); err != nil {
		return 0, err
	}
	state, err := c.store.Ledger().Read(ctx)
	if err != nil {
		return 0, err
	}
	removed := state.Account(part).Removed.Intersect(offsets.Between(1, last)).Without(c.outset.Account(part).Removed).Without(read)
	if len(removed) > 0 {
		c.removed[part] = removed
	}
	return count, nil
}

func (c *copier) noteLosses(ctx context.Context) error {
	if err := consumers.AuditKept(ctx, c.store); err != nil {
		return err
	}
	state, err := c.store.Ledger().Read(ctx)
	if err != nil {
		return err
	}
	c.summary.Gaps = append(state.Losses(), c.summary.Gaps...)
	return nil
}

func (c *copier) copyEvents(ctx context.Context, next uint64, durables []retention.Durable) error {
	info, err := c.store.Info(ctx)
	if err != nil {
		return err
	}
	// reach accounts for the offsets up to one. A gap inside the stream is the
	// ledger's business.
	reach := func(offset uint64) error {
		if offset > next {
			if now, err := c.store.Info(ctx); err != nil {
				return err
			} else if now.State.FirstSeq > next {
				return errPruned
			}
		}
		next = offset + 1
		return nil
	}
	c.summary.Events, err = c.copyPart(ctx, ledger.Events, info, durables, func(offset, count uint64) error {
		c.progress.report(count, info.State.Msgs)
		return reach(offset)
	})
	if err != nil {
		return err
	}
	return reach(info.State.LastSeq + 1)
}

// copy writes a section and its messages. It tells each, if that is set, of
// every message's sequence and number.
func (c *copier) copy(s section, messages iter.Seq2[*jetstream.RawStreamMsg, error], each func(sequence, count uint64) error) (count uint64, err error) {
	names := c.store.Names()
	if err := c.section(s.renamed(names.PlainStream, names.PlainSubject)); err != nil {
		return 0, err
	}
	for msg, err := range messages {
		if err == nil {
			msg.Subject = names.PlainSubject(msg.Subject)
			err = c.message(msg)
		}
		if count++; err == nil && each != nil {
			err = each(msg.Sequence, count)
		}
		if err != nil {
			return 0, err
		}
	}
	return count, nil
}

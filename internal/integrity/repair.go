package integrity

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/backup"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/natsio"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/stream"
)

// A repair stores this many messages, or bytes, at a time.
const batchMessages, batchBytes = 500, 4 << 20

// Messages yields stored messages, as a rule in the order of their sequences.
type Messages = iter.Seq2[*jetstream.RawStreamMsg, error]

// RepairOptions say where [Repair] may look, beside the store's own replicas.
type RepairOptions struct {
	// SetAside, if set, yields what the embedded server's damaged files hold of a stream.
	SetAside func(stream string) Messages
	// Backup may be nil.
	Backup *backup.File
	// Force takes from a backup that nothing shows to be of this store.
	Force bool
	// Accept gives up whatever cannot be brought back.
	Accept   bool
	Progress Progress
}

// Outcome is what a repair did, and in Report what is still wrong.
type Outcome struct {
	// Recovered and Accepted count offsets.
	Recovered, Accepted map[ledger.Part]uint64
	// Rebuilt has the consumers whose state was damaged.
	Rebuilt map[string]consumers.Rebuilt
	Report
}

// Repair checks a store, stores again each lost message that it finds elsewhere,
// and rebuilds the damaged state of consumers. It touches only offsets that the
// ledger has as lost, so it never brings back what was pruned or dropped. It may
// be interrupted and run again, and the store may be in use.
func Repair(ctx context.Context, store *stream.Store, opts RepairOptions) (Outcome, error) {
	outcome := Outcome{Recovered: map[ledger.Part]uint64{}, Accepted: map[ledger.Part]uint64{}, Rebuilt: map[string]consumers.Rebuilt{}}
	c := &checker{store: store, chunk: checkChunk, progress: opts.Progress}
	if err := c.run(ctx); err != nil {
		return outcome, err
	}
	if opts.Accept {
		if err := store.GiveUp(ctx); err != nil {
			return outcome, err
		}
	}
	saved, err := verifyBackup(ctx, store, opts.Backup, opts.Force)
	if err != nil {
		return outcome, err
	}
	// The consumers come first: their rebuilt state may refer to more lost events.
	if err := outcome.rebuild(ctx, c, saved); err != nil {
		return outcome, err
	}
	for _, part := range ledger.Parts {
		if err := outcome.recover(ctx, store, part, opts.Accept, opts.SetAside, saved); err != nil {
			return outcome, err
		}
	}
	report, err := c.report(ctx)
	outcome.Report = report
	return outcome, err
}

// rebuild takes the damaged consumers out of c's findings as it rebuilds them.
func (o *Outcome) rebuild(ctx context.Context, c *checker, from func(stream string) Messages) error {
	var left []Finding
	for _, f := range c.found {
		if f.Kind != KindConsumer {
			left = append(left, f)
			continue
		}
		var saved Messages
		if from != nil {
			saved = from(stream.JournalPrefix + f.Consumer)
		}
		rebuilt, err := consumers.Rebuild(ctx, c.store, f.Consumer, saved)
		if err != nil { // the others, and the events, can still be repaired
			f.Detail = fmt.Sprintf("the state of consumer %s is damaged, and could not be rebuilt: %v", f.Consumer, err)
			left = append(left, f)
			continue
		}
		o.Rebuilt[f.Consumer] = rebuilt
	}
	c.found = left
	return consumers.AuditKept(ctx, c.store)
}

func (o *Outcome) recover(ctx context.Context, store *stream.Store, part ledger.Part, accept bool, elsewhere ...func(stream string) Messages) error {
	state, err := store.Ledger().Read(ctx)
	if err != nil {
		return err
	}
	lost := state.Account(part).Lost()
	if len(lost) == 0 {
		return nil
	}
	from, err := sources(ctx, store, part, lost, elsewhere)
	if err != nil {
		return err
	}
	r := recovery{store: store, part: part}
	err = r.storeAll(ctx, merge(lost, from))
	if o.Recovered[part] = r.done.Count(); err != nil || !accept {
		return err
	}
	rest := lost.Without(r.done)
	if err := store.Ledger().Record(ctx, part, ledger.Account{Accepted: rest}); err != nil {
		return err
	}
	o.Accepted[part] = rest.Count()
	return nil
}

// recovery stores lost messages of one part again.
type recovery struct {
	store *stream.Store
	part  ledger.Part
	done  offsets.Set
}

func (r *recovery) storeAll(ctx context.Context, found Messages) error {
	var batch []*jetstream.RawStreamMsg
	size := 0
	for msg, err := range found {
		if err != nil {
			return errors.Join(err, r.storeBatch(ctx, batch))
		}
		batch, size = append(batch, msg), size+len(msg.Data)
		if len(batch) >= batchMessages || size >= batchBytes {
			if err := r.storeBatch(ctx, batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	return r.storeBatch(ctx, batch)
}

// storeBatch records messages as recovered once they are stored. After a crash in
// between, the next repair finds them to be duplicates.
func (r *recovery) storeBatch(ctx context.Context, batch []*jetstream.RawStreamMsg) error {
	store := r.storeEvents
	if r.part == ledger.Quarantine {
		store = r.storeRequests
	}
	stored, err := store(ctx, batch)
	if err == nil {
		err = r.removeOriginals(ctx, stored)
	}
	if err == nil {
		err = r.store.Ledger().Record(ctx, r.part, ledger.Account{Recovered: offsets.Of(stored...)})
	}
	if err == nil {
		r.done = r.done.Union(offsets.Of(stored...))
	}
	return err
}

func (r *recovery) storeEvents(ctx context.Context, batch []*jetstream.RawStreamMsg) (stored []uint64, err error) {
	var events []event.Event
	for _, msg := range batch {
		if e, err := stream.DecodeStored(msg); err == nil {
			e.RecoveredFrom = e.OriginalOffset()
			events, stored = append(events, e), append(stored, msg.Sequence)
		}
	}
	receipts, err := r.store.AppendAll(ctx, events)
	if err != nil {
		return nil, err
	}
	for i, receipt := range receipts {
		if e := events[i]; receipt.Outcome == event.Conflicting {
			err = r.store.Quarantine(ctx, event.Quarantined{
				Source: e.Source, Reason: event.Conflict, ID: e.ID, Type: e.Type, Original: receipt.Offset, ReceivedAt: e.ReceivedAt, Body: e.Body,
				Detail: fmt.Sprintf("this was the event at offset %d; while it was lost, its id came again with another body", e.Offset),
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return stored, nil
}

// removeOriginals deletes the messages that can be read at their old offsets, from
// NATS's cache or a file that was put back. Consumers have passed those, so they
// get the copies.
func (r *recovery) removeOriginals(ctx context.Context, recovered []uint64) error {
	holder, err := natsio.Stream(ctx, r.store.JetStream(), streamOf(r.store, r.part))
	if err != nil {
		return err
	}
	for _, offset := range recovered {
		if r.part == ledger.Quarantine {
			_, err = r.store.Quarantined(ctx, offset)
		} else {
			_, err = r.store.Event(ctx, offset)
		}
		if err == nil {
			err = holder.DeleteMsg(ctx, offset)
		}
		if err != nil && !errors.Is(err, stream.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (r *recovery) storeRequests(ctx context.Context, batch []*jetstream.RawStreamMsg) (stored []uint64, err error) {
	for _, msg := range batch {
		q, err := stream.DecodeQuarantined(msg)
		if err != nil {
			continue
		}
		if err := r.store.Quarantine(ctx, q); err != nil {
			return nil, err
		}
		stored = append(stored, msg.Sequence)
	}
	return stored, nil
}

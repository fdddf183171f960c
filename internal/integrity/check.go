// Package integrity finds out what a store has lost, and brings back what it can.
//
// The ledger says what the store should hold. [Check] reads everything once,
// a [Watcher] keeps looking while a bridge serves, and [Repair] stores lost
// messages again. docs/repair.md describes them for operators.
package integrity

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/internal/wait"
	"github.com/bridge/bridge/stream"
)

const (
	// checkChunk is about how many bytes [Check] reads between two reports of progress.
	checkChunk = 256 << 20
	// electionTime covers a change of leader.
	electionTime = 15 * time.Second
)

// Totals is how much a check has read.
type Totals struct {
	Events, Quarantined uint64
	Consumers, Replicas int
}

// Report is the result of a check. The store is whole if it has no findings.
type Report struct {
	Totals
	Findings []Finding
}

// Progress is told how many of all events are read. It may be nil.
type Progress func(done, total uint64)

// Check reads all that a store holds, on every replica, records in the ledger
// what is missing, and reports it.
func Check(ctx context.Context, store *stream.Store, progress Progress) (Report, error) {
	c := &checker{store: store, chunk: checkChunk, progress: progress}
	if err := c.run(ctx); err != nil {
		return Report{}, err
	}
	return c.report(ctx)
}

// checker is one pass over a store.
type checker struct {
	store *stream.Store
	// chunk is the bytes to read at a time, and pause the rest after each.
	chunk    uint64
	pause    time.Duration
	progress Progress

	totals Totals
	// found has the findings that the ledger does not keep.
	found []Finding
}

func (c *checker) run(ctx context.Context) error {
	if err := c.audit(ctx); err != nil {
		return err
	}
	for _, part := range ledger.Parts {
		if err := c.readPart(ctx, part); err != nil {
			return err
		}
	}
	if err := c.compareOthers(ctx); err != nil {
		return err
	}
	if err := c.verifyConsumers(ctx); err != nil {
		return err
	}
	if err := consumers.AuditKept(ctx, c.store); err != nil {
		return err
	}
	return attribute(ctx, c.store, nil)
}

func (c *checker) audit(ctx context.Context) error {
	before, err := c.store.Ledger().Read(ctx)
	if err != nil {
		return err
	}
	// A position proves that its offset was given out. One that cannot be read is
	// reported with its consumer.
	read, _ := consumers.Furthest(ctx, c.store.JetStream())
	err = c.tolerate(ctx, func() error {
		if err := c.store.Resume(ctx, read); err != nil {
			return err
		}
		return c.store.Audit(ctx)
	})
	if err != nil {
		return err
	}
	return attribute(ctx, c.store, before)
}

// tolerate runs a step again while a short leader hands over. A loss that cannot
// be decided becomes a finding.
func (c *checker) tolerate(ctx context.Context, step func() error) error {
	for deadline := time.Now().Add(electionTime); ; {
		err := step()
		switch {
		case errors.Is(err, stream.ErrUndecided):
			c.add(Finding{Kind: KindReplica, Detail: err.Error()})
			return nil
		case err == nil || c.store.Replicas() == 1 || time.Now().After(deadline):
			return err
		}
		if !wait.For(ctx, 200*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// readPart reads the events or the quarantine as they are now, a chunk at a time.
func (c *checker) readPart(ctx context.Context, part ledger.Part) error {
	var info *jetstream.StreamInfo
	err := c.tolerate(ctx, func() (err error) {
		info, err = c.store.PartInfo(ctx, part)
		return err
	})
	if err != nil {
		return err
	}
	left := c.store.Ledger().Last().Account(part).Expected(info.State.LastSeq)
	total, perChunk := left.Count(), max(1, c.chunk/max(1, info.State.Bytes/max(1, info.State.Msgs)))
	for len(left) > 0 {
		chunk := left.Head(perChunk)
		if err := c.tolerate(ctx, func() error {
			return c.readChunk(ctx, part, info.Config.Name, offsets.Run{From: chunk.First(), To: chunk.Last()})
		}); err != nil {
			return err
		}
		left = left.Without(chunk)
		if part == ledger.Events && c.progress != nil {
			c.progress(total-left.Count(), total)
		}
		if len(left) > 0 {
			if !wait.For(ctx, c.pause) {
				return ctx.Err()
			}
		}
	}
	return nil
}

func (c *checker) readChunk(ctx context.Context, part ledger.Part, name string, chunk offsets.Run) (err error) {
	var held offsets.Set
	if c.store.Replicas() > 1 {
		held, err = c.compare(ctx, name, chunk)
	} else {
		held, err = stream.Holdings(ctx, c.store.JetStream(), stream.Range{Stream: name, From: chunk.From, To: chunk.To})
	}
	if err != nil {
		return err
	}
	return c.store.AuditRange(ctx, part, chunk.From, chunk.To, held)
}

// compare compares the replicas of a part of a stream, and returns what any holds.
func (c *checker) compare(ctx context.Context, name string, span offsets.Run) (offsets.Set, error) {
	result, err := compareReplicas(ctx, c.store, name, span)
	for server, why := range result.unread {
		c.add(Finding{Kind: KindReplica, Server: server, Detail: fmt.Sprintf("the copies on %s could not be checked: %s", server, why)})
	}
	return result.held, err
}

// compareOthers compares the replicas of the ledger and of the consumers' streams.
// The index is left out, as a search gives the same answer without it.
func (c *checker) compareOthers(ctx context.Context) error {
	if c.store.Replicas() == 1 {
		return nil
	}
	names, err := stream.Streams(ctx, c.store.JetStream())
	if err != nil {
		return err
	}
	for _, plain := range names {
		if plain == stream.Name || plain == stream.QuarantineName || plain == stream.IndexName {
			continue
		}
		err := c.tolerate(ctx, func() error {
			_, err := c.compare(ctx, c.store.Names().Stream(plain), everything)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) verifyConsumers(ctx context.Context) error {
	names, err := consumers.Names(ctx, c.store)
	if err != nil {
		return err
	}
	for _, name := range names {
		err := c.tolerate(ctx, func() error {
			switch err := consumers.Verify(ctx, c.store, name); {
			case errors.Is(err, consumers.ErrDamaged):
				c.add(Finding{Kind: KindConsumer, Consumer: name, Detail: "consumer " + name + ": " + err.Error()})
			case !errors.Is(err, consumers.ErrNotFound): // removed just now
				return err
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("consumer %s: %w", name, err)
		}
		c.totals.Consumers++
	}
	return nil
}

// attribute records which of the lost events each consumer does not need. before
// is the ledger as it was at the last audit, or nil.
func attribute(ctx context.Context, store *stream.Store, before *ledger.State) error {
	state, err := store.Ledger().Read(ctx)
	if err != nil || len(state.Events.Lost()) == 0 {
		return err
	}
	// A consumer that was past a new gap at the last audit had read all of it. That
	// does not hold for a lone event, which NATS skips in silence if it is damaged.
	var fresh offsets.Set
	if before != nil {
		for _, run := range state.Events.Missing.Without(before.Events.Missing) {
			if run.Count() > 1 {
				fresh = append(fresh, run)
			}
		}
	}
	names, err := consumers.Names(ctx, store)
	if err != nil {
		return err
	}
	for _, name := range names {
		missed := state.Missed(name)
		settled, err := settledBy(ctx, store, name, missed.Without(fresh), 0)
		if err == nil && len(fresh) > 0 {
			var passed offsets.Set
			passed, err = settledBy(ctx, store, name, missed.Intersect(fresh), before.Progress[name].Position)
			settled = settled.Union(passed)
		}
		if err == nil && len(settled) > 0 {
			err = store.Ledger().RecordFinished(ctx, name, settled.Union(state.Finished[name]).Intersect(state.Events.Lost()))
		}
		if err != nil {
			return fmt.Errorf("consumer %s: %w", name, err)
		}
	}
	return nil
}

// settledBy is [consumers.Settled], for which a consumer that cannot tell needs all.
func settledBy(ctx context.Context, store *stream.Store, name string, of offsets.Set, wholeThrough uint64) (offsets.Set, error) {
	if len(of) == 0 {
		return nil, nil
	}
	settled, err := consumers.Settled(ctx, store, name, of, wholeThrough)
	if errors.Is(err, consumers.ErrDamaged) || errors.Is(err, consumers.ErrNotFound) {
		return nil, nil
	}
	return settled, err
}

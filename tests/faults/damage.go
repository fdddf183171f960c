//go:build linux

package main

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/tests/faults/history"
)

// damaging returns a fault that injures the only copy of the store between a stop
// and a start, and then checks and repairs it as an operator would.
func damaging(how injury) func(*strike) error {
	return func(s *strike) error {
		backup := filepath.Join(s.dir, "latest.backup")
		d := history.Damage{Name: s.name}
		paused, err := s.fallBehind(how)
		if err == nil {
			d.BackedUp, err = s.backUp(backup)
		}
		if err != nil {
			return err
		}
		began := time.Now()
		before, err := s.injure(how, &d)
		if err != nil {
			return err
		}
		defer func() {
			if s.damages = append(s.damages, d); d.Part != "" {
				s.observed.fault(history.Fault{Name: s.name, Effect: history.LosesState, Service: d.Part, From: began})
			}
		}()

		s.sendExtras(8, 0) // a damaged store goes on receiving
		if err := s.setPaused(paused, false); err != nil {
			return err
		}
		if d.Found, err = s.audit(s.ctx, before); err != nil {
			return err
		}
		if _, _, err := s.operator(s.ctx, "store", "repair", "--from", backup); err != nil {
			return err
		}
		if d.Repaired, err = s.audit(s.ctx, before); err != nil || len(d.Repaired.Named) == 0 {
			return err
		}
		return s.insist(s.ctx, "store", "repair", "--accept")
	}
}

// fallBehind pauses about half of the consumers, so that they will miss what is
// lost, and stores events for the injury to hit.
func (s *strike) fallBehind(how injury) (paused []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(allConsumers)) {
		if !how.harmsNoEvent && s.coin() {
			paused = append(paused, name)
		}
	}
	if err := s.setPaused(paused, true); err != nil {
		return nil, err
	}
	time.Sleep(s.length / 2) // for the round's traffic
	if s.sendExtras(8, 0); how.needsTwoBlocks {
		s.sendExtras(blockSize/bulkSize+1, bulkSize)
	}
	return paused, nil
}

func (s *strike) setPaused(names []string, paused bool) (err error) {
	command := (*consumers.Consumer).Resume
	if paused {
		command = (*consumers.Consumer).Pause
	}
	for _, name := range names {
		err = errors.Join(err, await(s.ctx, func(ctx context.Context) (uint64, error) {
			return 0, s.operate(ctx, name, 5*requestTimeout, func(ctx context.Context, c *consumers.Consumer) error { return command(c, ctx) })
		}))
	}
	return err
}

// backUp returns an offset up to which the backup has every event. It then stores
// some that the backup lacks.
func (s *strike) backUp(file string) (last uint64, err error) {
	err = await(s.ctx, func(ctx context.Context) (_ uint64, err error) {
		last, err = s.lastOffset(ctx, []string{subscriptions, funds})
		return 0, err
	})
	if err == nil {
		err = s.insist(s.ctx, "backup", "--force", file)
	}
	s.sendExtras(8, 0)
	time.Sleep(between(s.random, 0, 1500*time.Millisecond)) // consumers and the ledger may or may not have them yet
	return last, err
}

// injure returns what the stream held before. The senders wait meanwhile, so that
// this is all that it held.
func (s *strike) injure(how injury, d *history.Damage) (before []history.Stored, err error) {
	defer s.senders.hold()()
	if before, err = s.readStream(s.ctx); err != nil {
		return nil, err
	}
	if !how.harmsNoEvent {
		d.MostLost = len(before)
	}
	signal := syscall.SIGKILL
	if s.random.IntN(3) == 0 {
		signal = syscall.SIGTERM
	}
	s.details = append(s.details, signal.String())
	target := s.anyOf(s.stores())
	if err := s.whileStopped(target, signal, func() error { return how.apply(s, target.store, d) }); err != nil {
		return nil, err
	}
	return before, await(s.ctx, func(ctx context.Context) (uint64, error) { return 0, s.ready(ctx) })
}

func (s *strike) whileStopped(target *service, signal os.Signal, change func() error) error {
	defer stop(signal, target)()
	if err := target.awaitExit(s.ctx); err != nil {
		return err
	}
	return change()
}

//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/bridge/bridge/tests/faults/history"
)

// trial runs one topology through its schedule. It returns an error if it has
// nothing to judge.
func (l *lab) trial(ctx context.Context, t topology) (*report, error) {
	w := &world{lab: l, topology: t, dir: filepath.Join(l.root, string(t))}
	defer w.close()
	kinds := w.possibleFaults()
	if len(kinds) == 0 {
		return nil, fmt.Errorf("no fault that can happen here matches %q", l.only)
	}
	random := rand.New(rand.NewPCG(l.seed, uint64(crc32.ChecksumIEEE([]byte(t)))))
	rounds := schedule(random, kinds, cmp.Or(l.faults, len(kinds)), cmp.Or(l.overlap, defaultOverlap(kinds)), l.deliveries)
	if err := w.build(ctx); err != nil {
		return nil, err
	}

	r := &report{topology: t, faults: map[string]int{}}
	began := time.Now()
	stopWatching := w.watch(ctx)
	sending, stopSending := context.WithCancel(ctx)
	if r.trouble = w.playAll(sending, rounds, &workload{random: random}, r); r.trouble == nil {
		r.trouble = w.finish(sending, &r.History)
	}
	if stopSending(); r.trouble != nil {
		w.logf("stopped: %v", r.trouble)
	}
	w.senders.open.Wait()
	stopWatching()
	r.took = time.Since(began)
	if err := w.collect(ctx, r); err != nil {
		return nil, errors.Join(r.trouble, err)
	}
	r.verdict = history.Check(&r.History)
	if l.keep || r.judge(l.sabotage) != nil {
		r.trouble = errors.Join(r.trouble, r.save(filepath.Join(w.dir, "history.jsonl")))
	}
	return r, nil
}

// defaultOverlap fits one of each kind that can overlap into three rounds.
func defaultOverlap(kinds []fault) int {
	return (len(slices.DeleteFunc(slices.Clone(kinds), func(f fault) bool { return f.alone })) + 2) / 3
}

func (w *world) playAll(ctx context.Context, rounds []round, load *workload, r *report) error {
	if err := w.settle(ctx, 0); err != nil {
		return fmt.Errorf("start: %w", err)
	}
	for _, request := range failingRequests() {
		r.Failing = append(r.Failing, request.Resource)
		w.senders.send(ctx, request)
	}
	for i, round := range rounds {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		for _, f := range round.faults {
			r.faults[f.name]++
		}
		err := w.play(ctx, round, load)
		healed := time.Now()
		if w.senders.begun.Wait(); err == nil {
			// Consumers may fall a round behind, so that faults find them busy.
			err = w.settle(ctx, uint64(w.deliveries/len(rounds)+len(r.Failing)))
		}
		if err == nil {
			err = w.auditMetric(ctx)
		}
		if err != nil {
			return fmt.Errorf("round %d: %w", i+1, err)
		}
		r.recoveries = append(r.recoveries, time.Since(healed))
		w.logf("round %d of %d: recovered in %.1f s", i+1, len(rounds), time.Since(healed).Seconds())
	}
	return nil
}

// play returns once the round's faults are over and its deliveries have begun.
func (w *world) play(ctx context.Context, r round, load *workload) error {
	began := time.Now()
	failures := make([]error, len(r.faults))
	var strikes sync.WaitGroup
	for i, f := range r.faults {
		strikes.Go(func() {
			time.Sleep(f.at)
			s := &strike{world: w, name: f.name, ctx: ctx, random: rand.New(rand.NewPCG(f.seed, 0)), length: f.length}
			from := time.Now()
			if err := f.inject(s); err != nil {
				failures[i] = fmt.Errorf("%s: %w", f.name, err)
			}
			if f.effect != "" {
				w.observed.fault(s.record(f.fault, from))
			}
			w.logf("  %s from %s %v", f.name, began.Add(f.at).Format("15:04:05.0"), s.details)
		})
	}
	for _, b := range r.bursts {
		time.Sleep(time.Until(began.Add(b.at)))
		for range b.size {
			w.senders.send(ctx, load.next())
		}
	}
	strikes.Wait()
	return errors.Join(failures...)
}

// finish lets the senders and then the consumers come to an end, the failing
// resources and the blocked consumer last.
func (w *world) finish(ctx context.Context, h *history.History) error {
	h.Calm = time.Now()
	w.senders.finish(ctx)
	// The checker says who is behind, and for what reason.
	heldUp := errors.Join(w.awaitRead(ctx), w.settle(ctx, uint64(len(h.Failing))))
	h.Released = time.Now()
	close(w.sink.released)
	if err := w.database.release(ctx); err != nil {
		return err
	}
	if err := errors.Join(heldUp, w.drain(ctx)); err != nil {
		return err
	}
	last, err := w.audit(ctx, nil)
	w.audits = append(w.audits, last)
	return err
}

func (w *world) logf(format string, args ...any) {
	log.Printf("%-8s %s", w.topology, fmt.Sprintf(format, args...))
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// The stores hold 1 KiB events that are each a resource of their own and all
// inside the dedup window, which is what costs NATS the most memory.
const (
	smallStore, largeStore = 100_000, 1_000_000
	scaleBody              = 1 << 10
	scaleConnections       = 128
)

// scale is two filled stores, which its rows share.
type scale struct{ small, large *filledStore }

func scaleBenchmarks() []benchmark {
	s := &scale{}
	return []benchmark{
		{"scale/size", s.row(s.size)},
		{"scale/restart", s.row(s.restart)},
		{"scale/look-up", s.row(s.lookUps)},
		{"scale/console", s.row(s.pages)},
		{"scale/events-json", s.linear((*filledStore).listEvents)},
		{"scale/backup", s.linear((*filledStore).backup)},
		{"scale/check", s.linear((*filledStore).check)},
		{"scale/restore", s.linear((*filledStore).restore)},
		{"scale/replay", s.linear((*filledStore).replay)},
		{"scale/ingest", s.row(s.ingest)}, // last, as it adds events
	}
}

type rowFunc = func(context.Context, *lab) (string, error)

// row fills the stores before the first row that is run.
func (s *scale) row(run rowFunc) rowFunc {
	return func(ctx context.Context, l *lab) (_ string, err error) {
		if s.large == nil {
			if s.small, err = fillStore(ctx, l, smallStore); err == nil {
				s.large, err = fillStore(ctx, l, largeStore)
			}
			if err != nil {
				return "", err
			}
		}
		return run(ctx, l)
	}
}

func (s *scale) size(context.Context, *lab) (string, error) {
	const events = largeStore - smallStore
	return fmt.Sprintf("%d MiB on disk, %d MiB peak memory; each further event %d B on disk, %d B in memory",
		s.large.disk>>20, s.large.memory>>20, (s.large.disk-s.small.disk)/events, (s.large.memory-s.small.memory)/events), nil
}

func (s *scale) restart(ctx context.Context, _ *lab) (string, error) {
	var costs [2]cost
	for i := range costs { // the fill ended with kill -9, and the first round ends cleanly
		start := time.Now()
		bridge, err := s.large.serve(ctx, "")
		if err != nil {
			return "", err
		}
		costs[i] = cost{time: time.Since(start), memory: bridge.PeakMemory()}
		if err := bridge.Stop(); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("ready after kill -9 in %s, after a stop in %s", costs[0], costs[1]), nil
}

// linear compares the time that a job takes for each event of the two stores.
func (s *scale) linear(job func(*filledStore, context.Context) (cost, error)) rowFunc {
	return s.row(func(ctx context.Context, _ *lab) (string, error) {
		small, err := job(s.small, ctx)
		if err != nil {
			return "", err
		}
		large, err := job(s.large, ctx)
		growth := (large.time.Seconds() / largeStore) / (small.time.Seconds() / smallStore)
		return fmt.Sprintf("%5.2fx per event  100,000: %s | 1,000,000: %s", growth, small, large), err
	})
}

func (s *scale) ingest(ctx context.Context, l *lab) (string, error) {
	full, err := s.large.serve(ctx, "")
	if err != nil {
		return "", err
	}
	defer full.Kill()
	var rounds [2][]measurement
	for range l.rounds {
		work := s.large.nextLoad(roundEvents, roundTime)
		empty, err := ingest{}.round(ctx, l, l.bridge(s.large.sender), work)
		if err != nil {
			return "", err
		}
		filled, err := work.run(ctx, full.Listen)
		if err != nil {
			return "", err
		}
		filled.memory = full.PeakMemory()
		rounds[0], rounds[1] = append(rounds[0], filled), append(rounds[1], empty)
	}
	for _, r := range rounds {
		slices.SortFunc(r, func(a, b measurement) int { return cmp.Compare(a.rate, b.rate) })
	}
	filled, empty := rounds[0][l.rounds/2], rounds[1][l.rounds/2]
	return fmt.Sprintf("%5.2fx  a million stored %s | empty %s", filled.rate/empty.rate, filled, empty), nil
}

// cost is a job's time and the peak memory of its process, and of the bridge
// that served it if there was one.
type cost struct {
	time           time.Duration
	memory, served int64
}

func (c cost) String() string {
	text := fmt.Sprintf("%4.1f s %3d MiB", c.time.Seconds(), c.memory>>20)
	if c.served > 0 {
		text += fmt.Sprintf(" (serve %d MiB)", c.served>>20)
	}
	return text
}

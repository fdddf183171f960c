package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"
)

const (
	// A round ends after roundTime or after roundBytes of bodies.
	roundTime  = 3 * time.Second
	roundBytes = 400 << 20
	// roundEvents is also the count over which peak memory is read.
	roundEvents = 100_000
)

// ingest is a load on a receiver.
type ingest struct {
	sender      func(*lab) sender
	size        int
	connections int
	// repeatEvery makes each such request a retry of an earlier one.
	repeatEvery int
}

func ingestBenchmarks() []benchmark {
	const kib = 1 << 10
	return []benchmark{
		{"ingest/hmac/1", ingest{sixMM, kib, 1, 0}.run},
		{"ingest/hmac/4", ingest{sixMM, kib, 4, 0}.run},
		{"ingest/hmac/16", ingest{sixMM, kib, 16, 0}.run},
		{"ingest/hmac/48", ingest{sixMM, kib, 48, 0}.run},
		{"ingest/hmac/128", ingest{sixMM, kib, 128, 0}.run},
		{"ingest/hmac/512", ingest{sixMM, kib, 512, 0}.run},
		{"ingest/duplicates/128", ingest{sixMM, kib, 128, 5}.run},
		{"ingest/ed25519/128", ingest{confirmo, kib, 128, 0}.run},
		{"ingest/ed25519/512", ingest{confirmo, kib, 512, 0}.run},
		{"ingest/hmac-64k/128", ingest{sixMM, 64 * kib, 128, 0}.run},
		{"ingest/stripe/128", ingest{stripe, kib, 128, 0}.run},
		{"ingest/stripe-64k/128", ingest{stripe, 64 * kib, 128, 0}.run},
		{"ingest/github/128", ingest{github, kib, 128, 0}.run},
		{"ingest/github-64k/128", ingest{github, 64 * kib, 128, 0}.run},
	}
}

func (b ingest) run(ctx context.Context, l *lab) (string, error) {
	sender := b.sender(l)
	return b.versus(ctx, l, sender, l.bridge(sender), l.plain())
}

func (b ingest) versus(ctx context.Context, l *lab, sender sender, bridge, plain contender) (string, error) {
	results, err := b.compare(ctx, l, sender, bridge, plain)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%5.2fx  bridge %s | plain %s", results[0].rate/results[1].rate, results[0], results[1]), nil
}

// compare gives each contender the same requests on an empty store, in turn,
// and returns the median round of each.
func (b ingest) compare(ctx context.Context, l *lab, sender sender, contenders ...contender) ([]measurement, error) {
	work := load{requests: make([][]byte, min(roundEvents, roundBytes/b.size)), connections: b.connections, limit: roundTime}
	random := rand.New(rand.NewPCG(2, 2))
	for i := range work.requests {
		if b.repeats(i+1) > b.repeats(i) {
			work.requests[i] = work.requests[random.IntN(i)]
		} else {
			work.requests[i] = sender.request(i, b.size)
		}
	}
	rounds := make([][]measurement, len(contenders))
	for range l.rounds {
		for i, c := range contenders {
			m, err := b.round(ctx, l, c, work)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			rounds[i] = append(rounds[i], m)
		}
	}
	medians := make([]measurement, len(contenders))
	for i := range medians {
		slices.SortFunc(rounds[i], func(a, b measurement) int { return cmp.Compare(a.rate, b.rate) })
		medians[i] = rounds[i][l.rounds/2]
	}
	return medians, nil
}

// repeats returns how many of the first n requests are retries.
func (b ingest) repeats(n int) int {
	if b.repeatEvery == 0 {
		return 0
	}
	return n / b.repeatEvery
}

func (b ingest) round(ctx context.Context, l *lab, c contender, work load) (measurement, error) {
	dir, err := os.MkdirTemp(l.dir, c.name)
	if err != nil {
		return measurement{}, err
	}
	defer os.RemoveAll(dir)
	receiver, err := c.start(ctx, dir)
	if err != nil {
		return measurement{}, err
	}
	if c.stop != nil {
		defer c.stop()
	}
	defer receiver.Kill()
	m, err := work.run(ctx, receiver.Listen)
	if err != nil {
		return m, fmt.Errorf("%w\n%s", err, receiver.Output())
	}
	if want := b.repeats(m.sent); m.duplicates != want {
		return m, fmt.Errorf("%d duplicates in %d requests, not %d", m.duplicates, m.sent, want)
	}
	m.memory = receiver.PeakMemory()
	return m, nil
}

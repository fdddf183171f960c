//go:build linux

package main

import (
	"math/rand/v2"
	"slices"
	"time"
)

// round is a few faults that overlap, under traffic. The system must recover
// from one round before the next begins.
type round struct {
	faults []plannedFault
	bursts []burst
}

type plannedFault struct {
	fault
	at, length time.Duration
	// seed makes its further choices.
	seed uint64
}

// burst is deliveries that begin at one moment.
type burst struct {
	at   time.Duration
	size int
}

const burstsPerRound = 60

// schedule deals the faults like cards, so that each kind comes once before any
// comes again, and shares the deliveries among the rounds.
func schedule(random *rand.Rand, kinds []fault, faults, overlap, deliveries int) []round {
	var rounds []round
	var deck []fault
	open := -1
	for range faults {
		if len(deck) == 0 {
			deck = slices.Clone(kinds)
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		// A fault that comes alone leaves the round before it open.
		next := open
		if deck[0].alone || open < 0 || !rounds[open].takes(deck[0], overlap) {
			next, rounds = len(rounds), append(rounds, round{})
		}
		if !deck[0].alone {
			open = next
		}
		rounds[next].faults, deck = append(rounds[next].faults, plan(random, deck[0])), deck[1:]
	}
	for i := range rounds {
		size := deliveries / (len(rounds) - i)
		rounds[i].addTraffic(random, size)
		deliveries -= size
	}
	return rounds
}

func (r round) takes(f fault, overlap int) bool {
	return len(r.faults) < overlap && !slices.ContainsFunc(r.faults, func(p plannedFault) bool { return p.name == f.name })
}

// plan makes half of the faults brief, and half longer than a consumer's lease
// and a sender's patience, both 5 s.
func plan(random *rand.Rand, f fault) plannedFault {
	p := plannedFault{fault: f, seed: random.Uint64()}
	if p.length = between(random, 100*time.Millisecond, 3*time.Second); random.IntN(2) == 0 {
		p.length = between(random, 5500*time.Millisecond, 7500*time.Millisecond)
	}
	if f.alone { // it takes its own time, and this only spreads the traffic
		p.length = 2 * time.Second
	}
	if !f.opensRound && !f.alone {
		p.at = between(random, 500*time.Millisecond, 3*time.Second)
	}
	return p
}

// addTraffic spreads bursts of all sizes over the round, with a large one just
// before each fault, so that the fault finds work under way.
func (r *round) addTraffic(random *rand.Rand, deliveries int) {
	var length time.Duration
	lead := min(200, deliveries/(2*len(r.faults)))
	for _, f := range r.faults {
		length = max(length, f.at+f.length+time.Second)
		r.bursts = append(r.bursts, burst{f.at - between(random, 2*time.Millisecond, 80*time.Millisecond), lead})
		deliveries -= lead
	}
	for left := burstsPerRound; left > 0; left-- {
		size := deliveries
		if left > 1 {
			size = min(size, int(random.ExpFloat64()*float64(deliveries)/float64(left)))
		}
		r.bursts = append(r.bursts, burst{between(random, 0, length), size})
		deliveries -= size
	}
	slices.SortStableFunc(r.bursts, func(a, b burst) int { return int(a.at - b.at) })
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

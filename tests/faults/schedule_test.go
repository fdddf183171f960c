//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/tests/faults/history"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func TestScheduleHasWhatWasAskedFor(t *testing.T) {
	for seed := range uint64(50) {
		kinds, deliveries := map[string]int{}, 0
		for _, r := range schedule(seeded(seed), allFaults, 2*len(allFaults), 3, 12_345) {
			require.LessOrEqual(t, len(r.faults), 3)
			for _, f := range r.faults {
				require.True(t, !f.alone || len(r.faults) == 1, f.name)
				kinds[f.name]++
			}
			for _, b := range r.bursts {
				deliveries += b.size
			}
		}
		require.Equal(t, 12_345, deliveries)
		for _, f := range allFaults {
			require.Equal(t, 2, kinds[f.name], f.name)
		}
	}
}

func TestSeedDecidesFaultsAndTraffic(t *testing.T) {
	describe := func(seed uint64) string {
		random := seeded(seed)
		rounds, load := schedule(random, allFaults, 10, 2, 1000), workload{random: random}
		return fmt.Sprint(rounds, load.next(), load.next())
	}
	require.Equal(t, describe(1), describe(1))
	require.NotEqual(t, describe(1), describe(2))
}

func TestWorkloadHasEveryHardCase(t *testing.T) {
	load := workload{random: seeded(1)}
	cases, bodies, sequences, highest := map[string]bool{}, map[string]history.Digest{}, map[string]bool{}, map[string]int64{}
	for range 10_000 {
		r := load.next()
		body, known := bodies[r.ID]
		step := fmt.Sprint(r.Resource, " ", r.Sequence)
		switch {
		case r.kind != history.Genuine:
			cases[string(r.kind)] = true
			continue
		case known && body == r.Body:
			cases["duplicate"] = true
		case known:
			cases["conflict"] = true
		case r.Sequence == history.NoSequence:
		case sequences[step]:
			cases["replay"] = true
		case r.Sequence < highest[r.Resource]:
			cases["late"] = true
		}
		bodies[r.ID], sequences[step], highest[r.Resource] = r.Body, true, max(highest[r.Resource], r.Sequence)
	}
	require.Equal(t, map[string]bool{"forged": true, "unusable": true, "duplicate": true, "conflict": true, "replay": true, "late": true}, cases)
}

func TestSabotagesStillApply(t *testing.T) {
	for name, s := range sabotages {
		if s.file != "" {
			_, err := s.overlay(t.TempDir())
			require.NoError(t, err, name)
		}
	}
}

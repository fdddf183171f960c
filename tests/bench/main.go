// Command bench measures the built bridge beside its peers, in one run and in
// alternating rounds, and prints a table of ratios. docs/performance.md has the
// method and the current figures.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
)

// benchmark is one row of the table.
type benchmark struct {
	name string
	run  func(ctx context.Context, l *lab) (outcome string, err error)
}

func benchmarks() []benchmark {
	return slices.Concat(ingestBenchmarks(), peerBenchmarks(), consumeBenchmarks(), postgresBenchmarks(), scaleBenchmarks())
}

func main() {
	only := flag.String("only", "", "run the benchmarks whose names match this regular expression")
	rounds := flag.Int("rounds", 3, "rounds per contender; the median counts")
	parent := flag.String("dir", "", "where to put the stores; use a real disk, not a tmpfs")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *only, *rounds, *parent)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, only string, rounds int, parent string) error {
	chosen, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	l, err := newLab(parent, rounds)
	if err != nil {
		return err
	}
	defer l.close()
	for _, b := range benchmarks() {
		if !chosen.MatchString(b.name) {
			continue
		}
		outcome, err := b.run(ctx, l)
		if err != nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
		fmt.Printf("%-28s %s\n", b.name, outcome)
	}
	return nil
}

// ratio compares the median rates of the bridge's rounds and a peer's.
func ratio(ours, theirs []float64, peer string) string {
	a, b := slices.Sorted(slices.Values(ours))[len(ours)/2], slices.Sorted(slices.Values(theirs))[len(theirs)/2]
	return fmt.Sprintf("%5.2fx  bridge %6.0f/s | %s %6.0f/s", a/b, a, peer, b)
}

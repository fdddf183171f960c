//go:build linux

// Command faults runs real bridges, NATS servers, consumers and a Postgres
// through a seeded schedule of faults, and checks the promises against what
// it records. docs/faults.md has the method and the figures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
)

type options struct {
	seed                        uint64
	deliveries, faults, overlap int
	only                        *regexp.Regexp
	topologies                  []topology
	sabotage                    sabotage
	keep                        bool
}

func parseFlags() options {
	o := options{only: regexp.MustCompile(""), topologies: allTopologies}
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1_000_000), "chooses the traffic and the faults")
	flag.IntVar(&o.deliveries, "deliveries", 6000, "deliveries for each topology, not counting retries")
	flag.IntVar(&o.faults, "faults", 0, "faults for each topology (default one of each kind)")
	flag.IntVar(&o.overlap, "overlap", 0, "faults in each round (default a third of the kinds)")
	flag.BoolVar(&o.keep, "keep", false, "keep the logs, stores and history of a run that passes")
	flag.Func("only", "inject only the faults whose names match this regular expression", func(text string) (err error) {
		o.only, err = regexp.Compile(text)
		return err
	})
	flag.Func("topology", "run only embedded, single or cluster", func(text string) error {
		if o.topologies = []topology{topology(text)}; !slices.Contains(allTopologies, topology(text)) {
			return errors.New("use embedded, single or cluster")
		}
		return nil
	})
	names := strings.Join(slices.Sorted(maps.Keys(sabotages)), ", ")
	flag.Func("sabotage", "break the product ("+names+"), and pass only if the checker notices", func(text string) error {
		var known bool
		if o.sabotage, known = sabotages[text]; !known {
			return errors.New("use one of " + names)
		}
		return nil
	})
	flag.Parse()
	if o.deliveries < 1 || o.overlap < 0 || o.faults < 0 {
		log.Fatal("-deliveries, -faults and -overlap must be above 0")
	}
	return o
}

func main() {
	log.SetFlags(log.Ltime)
	o := parseFlags()
	enterMountNamespace()
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	if cancel(); err != nil {
		log.Fatal(err)
	}
}

// enterMountNamespace starts this program again where its mounts are its own,
// so that the kernel releases them however it ends. Without root it does nothing.
func enterMountNamespace() {
	const entered = "FAULTS_OWN_MOUNTS"
	unshare := exec.Command("unshare", "--mount", "true")
	if self, err := os.Executable(); err == nil && os.Getenv(entered) == "" && unshare.Run() == nil {
		_ = syscall.Exec(unshare.Path, append([]string{"unshare", "--mount", self}, os.Args[1:]...), append(os.Environ(), entered+"=1"))
	}
}

func run(ctx context.Context, o options) (err error) {
	dir, err := os.MkdirTemp("", "bridge-faults")
	if err != nil {
		return err
	}
	defer func() {
		if o.keep || err != nil && ctx.Err() == nil {
			log.Print("the logs, stores and history are in ", dir)
			return
		}
		err = errors.Join(err, os.RemoveAll(dir))
	}()
	l, err := newLab(dir, o)
	if err != nil {
		return err
	}
	log.Print("seed ", o.seed)

	reports, failures := make([]*report, len(o.topologies)), make([]error, len(o.topologies))
	var runs sync.WaitGroup
	for i, t := range o.topologies {
		runs.Go(func() { reports[i], failures[i] = l.trial(ctx, t) })
	}
	runs.Wait()
	for i, r := range reports {
		if r != nil {
			r.print(os.Stdout)
			failures[i] = r.judge(o.sabotage)
		}
		if failures[i] != nil {
			failures[i] = fmt.Errorf("FAIL %s, seed %d: %w", o.topologies[i], o.seed, failures[i])
		}
	}
	if l.noDisks != nil {
		fmt.Println("\nNOT TESTED: power cuts and full disks, which need root and loop devices:", l.noDisks)
	}
	return errors.Join(failures...)
}

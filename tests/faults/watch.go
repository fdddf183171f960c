//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/faults/history"
)

const (
	// watchInterval is the time between two looks at the store or the machine.
	watchInterval = 250 * time.Millisecond
	// stall is how long one look may take before the suite counts it as a fault.
	stall = time.Second
)

// Faults that the suite measures and does not inject.
const (
	storeDown      = "store down"
	machineStalled = "machine stalled"
)

// observations are what the suite itself saw of faults and commits, so that the
// checker need not take the product's word for either.
type observations struct {
	mu      sync.Mutex
	faults  []history.Fault
	commits map[string]map[string][]time.Time // by consumer and process
}

// fault records a fault that is over now.
func (o *observations) fault(f history.Fault) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f.To = time.Now()
	o.faults = append(o.faults, f)
}

// commit records when a process stored a consumer's state, unless it is known.
func (o *observations) commit(consumer, process string, at time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.commits[consumer] == nil {
		o.commits[consumer] = map[string][]time.Time{}
	}
	if known := o.commits[consumer][process]; len(known) == 0 || at.After(known[len(known)-1]) {
		o.commits[consumer][process] = append(known, at)
	}
}

// watch observes until the returned function is called.
func (w *world) watch(ctx context.Context) (stop func()) {
	w.observed.commits = map[string]map[string][]time.Time{}
	ctx, cancel := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	watchers.Go(func() { w.watchMachine(ctx) })
	for name, c := range allConsumers {
		if !c.SQL { // or else nothing excuses a repeat
			watchers.Go(func() { w.watchCommits(ctx, name) })
		}
	}
	return func() {
		cancel()
		watchers.Wait()
	}
}

// watchMachine records when other work on this machine keeps the suite from its
// processor or its disk, since that holds up the product too.
func (w *world) watchMachine(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		time.Sleep(watchInterval)
		if file, err := os.Create(filepath.Join(w.dir, "pulse")); err == nil {
			_, err = file.WriteString("x")
			_ = errors.Join(err, file.Sync(), file.Close()) // only the time matters
		}
		if time.Since(began) > watchInterval+stall {
			w.observed.fault(history.Fault{Name: machineStalled, Effect: history.Freezes, From: began})
		}
	}
}

// watchCommits samples the last entry of a consumer's journal, whose format is in
// docs/consumer-state.md. It also records when external servers do not answer, as
// in an election. The embedded server is part of the product, so its silence
// excuses nothing.
func (w *world) watchCommits(ctx context.Context, consumer string) {
	var journal jetstream.Stream
	for ; ctx.Err() == nil; time.Sleep(watchInterval) {
		began := time.Now()
		brief, cancel := context.WithTimeout(ctx, stall)
		var entry *jetstream.RawStreamMsg
		var err error
		if journal == nil {
			journal, err = w.store.JetStream().Stream(brief, stream.JournalPrefix+consumer)
		}
		if err == nil {
			entry, err = journal.GetLastMsgForSubject(brief, "bridge.consumer."+consumer+".log")
		}
		cancel()
		switch {
		case err == nil:
			header, _, _ := bytes.Cut(entry.Data, []byte("\n"))
			if process := w.processOf(gjson.GetBytes(header, "summary.holder.name").Str); process != "" {
				w.observed.commit(consumer, process, entry.Time)
			}
		case w.topology != embedded && ctx.Err() == nil && !errors.Is(err, jetstream.ErrMsgNotFound) && !errors.Is(err, jetstream.ErrStreamNotFound):
			w.observed.fault(history.Fault{Name: storeDown, Effect: history.StopsCommits, From: began})
		}
	}
}

// processOf returns the name of the run that a holder, given as host:pid, stands for.
func (w *world) processOf(holder string) string {
	for _, s := range w.bridges {
		if process := s.runOf(holder); process != "" {
			return process
		}
	}
	return ""
}

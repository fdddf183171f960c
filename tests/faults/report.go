//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/bridge/bridge/tests/faults/history"
)

// examples is how many violations of one rule are printed.
const examples = 3

// report is the outcome of one topology's trial.
type report struct {
	history.History
	topology   topology
	took       time.Duration
	faults     map[string]int
	recoveries []time.Duration
	verdict    history.Verdict
	// trouble is what went wrong beside the history: a crash, or no recovery.
	trouble error
}

// judge returns why the trial failed, or nil.
func (r *report) judge(s sabotage) error {
	switch {
	case s.breaks != 0 && !r.verdict.Breaks(s.breaks):
		return errors.Join(fmt.Errorf("the checker did not notice that promise %d was sabotaged", s.breaks), r.trouble)
	case s.breaks != 0:
		return nil
	case len(r.verdict.Violations) > 0:
		return errors.Join(fmt.Errorf("%d violations", len(r.verdict.Violations)), r.trouble)
	}
	return r.trouble
}

func (r *report) print(out io.Writer) {
	answers, expired := map[string]int{}, 0
	for _, d := range r.Deliveries {
		for _, a := range d.Answers {
			answers[a.String()]++
		}
		if d.Expired() {
			expired++
		}
	}
	row := func(name, format string, args ...any) {
		fmt.Fprintf(out, "  %-11s %s\n", name, fmt.Sprintf(format, args...))
	}
	fmt.Fprintf(out, "\n%s, %s\n", r.topology, r.took.Round(time.Second))
	row("faults", "%s", tally(r.faults))
	row("deliveries", "%d, of which %d ran out of attempts and were sent again", len(r.Deliveries), expired)
	row("attempts", "%s", tally(answers))
	row("stored", "%d events, %d in quarantine, %d replicas compared", len(r.Stream), len(r.Quarantine), len(r.Replicas))
	for _, c := range r.Consumers {
		outcomes := map[string]int{}
		for _, call := range c.Calls {
			outcomes[string(call.Outcome)]++
		}
		row(c.Name, "%s", tally(outcomes))
	}
	row("repeats", "%d HTTP calls whose outcome a fault had cost, %d of them stragglers", r.verdict.Repeats, r.verdict.Stragglers)
	row("waiting", "at most %.1f s with no fault on; the machine stalled %d times", r.verdict.LongestWait.Seconds(), r.stalls())
	for _, d := range r.Damages {
		row("damage", "%s: %d events lost, %d after the repair", d.Name, len(d.Found.Missing), len(d.Repaired.Missing))
	}
	if slices.Sort(r.recoveries); len(r.recoveries) > 0 {
		row("recovery", "median %.1f s, longest %.1f s", r.recoveries[len(r.recoveries)/2].Seconds(), slices.Max(r.recoveries).Seconds())
	}

	rules := map[string]int{}
	for _, v := range r.verdict.Violations {
		rule := fmt.Sprintf("promise %d, %s", v.Promise, v.Rule)
		if rules[rule]++; rules[rule] <= examples {
			row("VIOLATION", "%s: %s", rule, v.Detail)
		}
	}
	row("violations", "%s", tally(rules))
}

func (r *report) stalls() (count int) {
	for _, f := range r.Faults {
		if f.Name == machineStalled {
			count++
		}
	}
	return count
}

// tally returns a total and its parts, such as "3 (a: 1; b: 2)".
func tally(counts map[string]int) string {
	total, parts := 0, []string{}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		total, parts = total+counts[name], append(parts, fmt.Sprintf("%s: %d", name, counts[name]))
	}
	if total == 0 {
		return "0"
	}
	return fmt.Sprintf("%d (%s)", total, strings.Join(parts, "; "))
}

// save writes the history with one record on each line, so that a search for an
// id or a resource finds its story.
func (r *report) save(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	writeLines(out, "delivery", r.Deliveries)
	writeLines(out, "stored", r.Stream)
	for node, events := range r.Replicas {
		if !slices.EqualFunc(events, r.Stream, history.Stored.Same) {
			writeLines(out, node, events)
		}
	}
	writeLines(out, "quarantined", r.Quarantine)
	for _, c := range r.Consumers {
		writeLines(out, c.Name, c.Calls)
		for process, commits := range c.Commits {
			writeLines(out, c.Name+" committed by "+process, commits)
		}
	}
	writeLines(out, "fault", r.Faults)
	writeLines(out, "run", r.Runs)
	writeLines(out, "damage", r.Damages)
	writeLines(out, "audit", r.Audits)
	writeLines(out, "violation", r.verdict.Violations)
	return errors.Join(out.Flush(), file.Close())
}

func writeLines[T any](out *bufio.Writer, kind string, records []T) {
	for i, record := range records {
		text, _ := json.Marshal(record) // cannot fail
		fmt.Fprintf(out, "{\"number\":%d,%q:%s}\n", i+1, kind, text)
	}
}

package integrity

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/stream"
)

// Kind says what a [Finding] is about.
type Kind string

// The kinds.
const (
	KindEvents          = Kind(ledger.Events)
	KindQuarantine      = Kind(ledger.Quarantine)
	KindConsumer   Kind = "consumer"
	KindReplica    Kind = "replica"
)

// Finding is one thing that is damaged or missing. It is also its JSON form.
type Finding struct {
	Kind Kind `json:"kind"`
	// From and To are the lowest and the highest offset, and Count the number missing.
	From  uint64 `json:"from,omitempty"`
	To    uint64 `json:"to,omitempty"`
	Count uint64 `json:"count,omitempty"`
	// After and Before are when the intact neighbours were received, if there are any.
	After  time.Time `json:"after,omitzero"`
	Before time.Time `json:"before,omitzero"`
	// Unfinished are the consumers that had not finished all of the events.
	Unfinished []string `json:"unfinished,omitempty"`

	Consumer string `json:"consumer,omitempty"`
	Stream   string `json:"stream,omitempty"`
	Server   string `json:"server,omitempty"`
	// Detail says all of it in a sentence.
	Detail string `json:"detail"`
}

// ReplicaAdvice says how to repair a short replica.
const ReplicaAdvice = "to repair a short replica, stop that server, empty its store_dir and start it again; " +
	"do one server at a time, and only while `bridge store check` finds the others whole"

// add keeps a finding once. One that is about no single stream is kept once for each server.
func (c *checker) add(f Finding) {
	if !slices.ContainsFunc(c.found, func(old Finding) bool {
		return old.Kind == f.Kind && old.Server == f.Server && old.Consumer == f.Consumer
	}) {
		c.found = append(c.found, f)
	}
}

// report puts together what the ledger and this pass have found.
func (c *checker) report(ctx context.Context) (Report, error) {
	state, err := c.store.Ledger().Read(ctx)
	if err != nil {
		return Report{}, err
	}
	names, err := consumers.Names(ctx, c.store)
	if err != nil {
		return Report{}, err
	}
	missed := map[string]offsets.Set{}
	for _, name := range names {
		missed[name] = state.Missed(name)
	}
	report := Report{Totals: c.totals}
	for _, part := range ledger.Parts {
		info, err := c.store.PartInfo(ctx, part)
		if err != nil {
			return Report{}, err
		}
		if count := state.Account(part).Expected(info.State.LastSeq).Count(); part == ledger.Events {
			report.Events, report.Replicas = count, info.Config.Replicas
		} else {
			report.Quarantined = count
		}
		findings, err := losses(ctx, c.store, part, info, state.Account(part), missed)
		if err != nil {
			return Report{}, err
		}
		report.Findings = append(report.Findings, findings...)
	}
	report.Findings = slices.Concat(report.Findings, shortReplicas(state), c.found)
	return report, nil
}

// losses returns a finding for each run of lost offsets.
func losses(ctx context.Context, store *stream.Store, part ledger.Part, info *jetstream.StreamInfo, account ledger.Account, missed map[string]offsets.Set) (findings []Finding, err error) {
	intact, previous := account.Expected(info.State.LastSeq), uint64(0)
	for _, run := range account.Lost() {
		for ; len(intact) > 0 && intact[0].To < run.From; intact = intact[1:] {
			previous = intact[0].To
		}
		f := Finding{Kind: Kind(part), From: run.From, To: run.To, Count: run.Count(), Stream: info.Config.Name}
		f.After, f.Before = receivedAt(ctx, store, part, previous), receivedAt(ctx, store, part, intact.First())
		for _, name := range slices.Sorted(maps.Keys(missed)) {
			if part == ledger.Events && missed[name].Overlaps(run) {
				f.Unfinished = append(f.Unfinished, name)
			}
		}
		f.Detail = f.describeLoss(part)
		findings = append(findings, f)
	}
	return findings, ctx.Err()
}

// receivedAt returns the zero time if there is nothing to read at the offset.
func receivedAt(ctx context.Context, store *stream.Store, part ledger.Part, offset uint64) time.Time {
	if part == ledger.Quarantine {
		q, _ := store.Quarantined(ctx, offset)
		return q.ReceivedAt
	}
	e, _ := store.Event(ctx, offset)
	return e.ReceivedAt
}

func (f Finding) describeLoss(part ledger.Part) string {
	text := fmt.Sprintf("%s lost at %s", part.Counted(f.Count), offsets.Between(f.From, f.To).Describe())
	switch after, before := f.After.UTC().Format(time.RFC3339), f.Before.UTC().Format(time.RFC3339); {
	case !f.After.IsZero() && !f.Before.IsZero():
		text += ", received between " + after + " and " + before
	case !f.After.IsZero():
		text += ", received after " + after
	case !f.Before.IsZero():
		text += ", received before " + before
	}
	switch {
	case len(f.Unfinished) > 0:
		text += "; not finished by " + strings.Join(f.Unfinished, ", ")
	case part == ledger.Events:
		text += "; no consumer is affected"
	}
	return text
}

func shortReplicas(state *ledger.State) (findings []Finding) {
	for _, name := range slices.Sorted(maps.Keys(state.Short)) {
		for _, server := range slices.Sorted(maps.Keys(state.Short[name])) {
			lacks := state.Short[name][server]
			findings = append(findings, Finding{
				Kind: KindReplica, Stream: name, Server: server, From: lacks.First(), To: lacks.Last(), Count: lacks.Count(),
				Detail: fmt.Sprintf("the replica of %s on %s is short: it lacks %d messages that others have, at %s", name, server, lacks.Count(), lacks.Describe()),
			})
		}
	}
	return findings
}

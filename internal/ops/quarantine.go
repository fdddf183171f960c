// Package ops is what an operator can ask of a bridge and do to it. The
// commands and the console share it.
package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders"
	"github.com/bridge/bridge/stream"
)

// ErrNotReleased means that a request stays in quarantine because it still
// fails a check.
var ErrNotReleased = errors.New("stays in quarantine")

// Release runs the checks on a quarantined request again, under the given
// routing. If it passes, its events are stored and it leaves the quarantine.
// The result is those events, with their offsets.
func Release(ctx context.Context, store *stream.Store, routing conf.Routing, q event.Quarantined) ([]event.Event, error) {
	refuse := func(format string, args ...any) error {
		return fmt.Errorf("offset %d %w: %s", q.Offset, ErrNotReleased, fmt.Sprintf(format, args...))
	}
	if q.Reason == event.Conflict {
		return nil, refuse("it conflicts with event %d, which is never overwritten", q.Original)
	}
	verdict, problem := recheck(ctx, routing, q)
	if problem != "" {
		return nil, refuse("%s", problem)
	}
	// The checks may have taken long, as when they fetch keys.
	if _, err := store.Quarantined(ctx, q.Offset); err != nil {
		return nil, err
	}
	receipts, err := store.AppendAll(ctx, verdict.Events)
	if err != nil {
		return nil, err
	}
	for i, receipt := range receipts {
		if receipt.Outcome == event.Conflicting && verdict.OnConflict != senders.Ignore {
			return nil, refuse("it conflicts with event %d, which is never overwritten", receipt.Offset)
		}
		verdict.Events[i].Offset = receipt.Offset
	}
	return verdict.Events, dropReleased(ctx, store, q.Offset)
}

// dropReleased removes a request whose events are stored. If someone else has
// dropped or released it meanwhile, it is released all the same.
func dropReleased(ctx context.Context, store *stream.Store, offset uint64) error {
	err := store.DropQuarantined(ctx, offset)
	if err == nil {
		return nil
	}
	if _, getErr := store.Quarantined(ctx, offset); errors.Is(getErr, stream.ErrNotFound) {
		return nil
	}
	return fmt.Errorf("offset %d is released, and is still listed; release it again: %w", offset, err)
}

// recheck tries each path of the request's source, as any may have received it.
func recheck(ctx context.Context, routing conf.Routing, q event.Quarantined) (verdict senders.Verdict, problem string) {
	problem = fmt.Sprintf("the config no longer has the source %q", q.Source)
	for _, path := range slices.Sorted(maps.Keys(routing.Endpoints)) {
		endpoint := routing.Endpoints[path]
		if !slices.ContainsFunc(endpoint.Sources(), func(s *senders.Source) bool { return s.Name() == q.Source }) {
			continue
		}
		switch verdict = endpoint.Recheck(ctx, q); {
		case len(verdict.Quarantine) > 0:
			problem = verdict.Quarantine[0].Detail
		case len(verdict.Events) > 0:
			return verdict, ""
		default:
			problem = cmp.Or(verdict.Detail, "it holds no event")
		}
	}
	return verdict, problem
}

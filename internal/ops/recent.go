package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/stream"
)

// QuarantineState returns the size and the offsets of the quarantine.
func QuarantineState(ctx context.Context, store *stream.Store) (jetstream.StreamState, error) {
	quarantine, err := store.JetStream().Stream(ctx, store.Names().Stream(stream.QuarantineName))
	if err != nil {
		return jetstream.StreamState{}, fmt.Errorf("open stream %s: %w", stream.QuarantineName, err)
	}
	return quarantine.CachedInfo().State, nil
}

// QuarantineQuery selects the newest quarantined requests.
type QuarantineQuery struct {
	// QuarantineFilter's From is the lowest offset to look at.
	stream.QuarantineFilter
	// To is the highest offset, or 0 for any.
	To uint64
	// Match, if set, must accept a request too.
	Match func(event.Quarantined) bool
	Limit int
}

// RecentQuarantined returns what q selects, newest first and without bodies.
func RecentQuarantined(ctx context.Context, store *stream.Store, q QuarantineQuery) (found []event.Quarantined, err error) {
	state, err := QuarantineState(ctx, store)
	if err != nil {
		return nil, err
	}
	first, last := max(q.From, state.FirstSeq, 1), state.LastSeq
	if q.To != 0 {
		last = min(last, q.To)
	}
	// NATS reads only forwards, so step back in strides that grow.
	for stride := uint64(q.Limit); last >= first && len(found) < q.Limit; stride *= 4 {
		q.From = last - min(stride-1, last-first)
		var newest []event.Quarantined
		for request, err := range store.QuarantineList(ctx, q.QuarantineFilter) {
			if err != nil {
				return nil, err
			}
			if request.Offset > last {
				break
			}
			if q.Match == nil || q.Match(request) {
				request.Body = nil
				newest = append(newest, request)
				newest = newest[max(len(newest)+len(found)-q.Limit, 0):]
			}
		}
		slices.Reverse(newest)
		found, last = append(found, newest...), q.From-1
	}
	return found, nil
}

package consumers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/stream"
)

// AuditKept records as missing each pruned event that a dead letter refers to and
// that has no readable copy in [KeptStream].
func AuditKept(ctx context.Context, store *stream.Store) error {
	// A copy is made before its event is pruned, and deleted after its dead letter
	// is resolved. So the floor is read before the copies, and the dead letters after.
	state, err := store.Ledger().Read(ctx)
	if err != nil || state.Events.Floor <= 1 {
		return err
	}
	copies, err := listKept(ctx, store)
	if err != nil {
		return err
	}
	names, err := Names(ctx, store)
	if err != nil {
		return err
	}
	var dead offsets.Set
	for _, name := range names {
		letters, err := DeadOffsets(ctx, store, name)
		if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNotFound) {
			return err
		}
		dead = dead.Union(letters)
	}
	pruned := dead.Intersect(offsets.Between(1, state.Events.Floor-1))
	missing := pruned.Without(offsets.Of(slices.Collect(maps.Keys(copies))...)).Without(state.Events.Missing)
	return store.Ledger().Record(ctx, ledger.Events, ledger.Account{Missing: missing})
}

// KeptOriginal returns a message of [KeptStream] as it was among the events.
func KeptOriginal(kept *jetstream.RawStreamMsg) *jetstream.RawStreamMsg {
	original := *kept
	original.Subject = kept.Header.Get(keptSubjectHeader)
	original.Sequence, _ = strconv.ParseUint(kept.Subject[strings.LastIndex(kept.Subject, ".")+1:], 10, 64) // 0 is no offset
	return &original
}

package stream

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// The sizes of streams on an account with max_bytes_required.
const (
	// nominalStorage is shared out if the account sets no total.
	nominalStorage = 64 << 30
	// A journal's log alone reaches 4 MiB before it is folded.
	usualMinBytes = 16 << 20
	leastBytes    = 1 << 20
	// Only the events and the quarantine grow with traffic without bound.
	maxLedgerBytes = 64 << 20
	maxStateBytes  = 1 << 30
)

// createStream creates a stream in two steps, since NATS opens the folder of one
// that it has failed to load, with all that it holds. The first step has no limit
// that the account does not demand. The second sets max_bytes once the size is
// known, and makes NATS write the folder's damaged settings anew.
func createStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	if js.Conn().Opts.InProcessServer != nil { // the embedded server starts only once it has loaded every folder
		return js.CreateStream(ctx, config)
	}
	unlimited := config
	unlimited.MaxBytes = 0
	created, err := withinAccount(ctx, js, unlimited, nil, js.CreateStream)
	if err != nil {
		return nil, err
	}
	info := created.CachedInfo()
	if config.MaxBytes > 0 && info.State.Bytes > uint64(config.MaxBytes) {
		config.MaxBytes = 0
	}
	if config.MaxBytes <= 0 && config.Replicas > 1 { // a cluster keeps the settings in its own log
		return created, nil
	}
	return updateStream(ctx, js, config, info)
}

// updateStream changes the settings of an existing stream.
func updateStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig, existing *jetstream.StreamInfo) (jetstream.Stream, error) {
	return withinAccount(ctx, js, config, existing, js.UpdateStream)
}

// withinAccount applies a stream's settings. If they have no max_bytes and the
// account requires one, it keeps the existing one, or chooses one that leaves
// room beyond what the stream holds.
func withinAccount(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig, existing *jetstream.StreamInfo,
	apply func(context.Context, jetstream.StreamConfig) (jetstream.Stream, error),
) (jetstream.Stream, error) {
	s, err := apply(ctx, config)
	if apiError(err).ErrorCode != codeMaxBytesRequired {
		return s, err
	}
	var held int64
	if existing != nil {
		if held = int64(existing.State.Bytes); existing.Config.MaxBytes > held {
			config.MaxBytes = existing.Config.MaxBytes
			return apply(ctx, config)
		}
	}
	account, err := js.AccountInfo(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the account's limits: %w", err)
	}
	limits, plain := allowanceOf(account, config.Replicas), NamesOf(js).PlainStream(config.Name)
	share := shareOf(plain, min(limits.unreserved(), nominalStorage))
	for room := share; ; room /= 2 {
		config.MaxBytes = min(held+room, limits.perStream())
		switch s, err = apply(ctx, config); {
		case lacksStorage(err) && room/2 >= leastBytes:
		case err != nil || room == share:
			return s, err
		default:
			// The servers have less than the account, which only their refusals show.
			// This is about all that is left, so the stream gives most of it back.
			config.MaxBytes = min(held+shareOf(plain, room), config.MaxBytes)
			return js.UpdateStream(ctx, config)
		}
	}
}

func lacksStorage(err error) bool {
	return slices.Contains([]jetstream.ErrorCode{codeStorage, codeMaxStreamBytes, codeNoPeers}, apiError(err).ErrorCode)
}

// shareOf returns the size of a new stream, given the storage that is unreserved.
// Each leaves most of it for the streams, and the installations, that come later.
func shareOf(plain string, unreserved int64) int64 {
	var share int64
	switch plain {
	case Name:
		return max(unreserved/2, leastBytes)
	case QuarantineName:
		share = unreserved / 8
	case LedgerName:
		share = min(unreserved/32, maxLedgerBytes)
	default:
		share = min(unreserved/8, maxStateBytes)
	}
	return max(share, min(usualMinBytes, unreserved/4), leastBytes)
}

// allowance is what an account allows the streams with some number of replicas.
type allowance struct {
	jetstream.Tier
	replicas int64
	// tiered is whether the account has limits for each number of replicas, and
	// offered whether it then has any for this one.
	tiered, offered bool
}

func allowanceOf(account *jetstream.AccountInfo, replicas int) allowance {
	replicas = max(replicas, 1)
	if len(account.Tiers) == 0 {
		return allowance{Tier: account.Tier, replicas: int64(replicas), offered: true}
	}
	tier, offered := account.Tiers[fmt.Sprint("R", replicas)]
	return allowance{Tier: tier, replicas: int64(replicas), tiered: true, offered: offered}
}

// storage returns the most that the streams' sizes may add up to. A tier counts a
// stream once, and an account without tiers counts each replica.
func (a allowance) storage() int64 {
	switch {
	case a.Limits.MaxStore < 0:
		return math.MaxInt64
	case a.tiered:
		return a.Limits.MaxStore
	}
	return a.Limits.MaxStore / a.replicas
}

// used returns the size of the streams. NATS reports that of all their replicas.
func (a allowance) used() int64 { return int64(a.Store) / a.replicas }

func (a allowance) unreserved() int64 { return a.storage() - max(int64(a.ReservedStore), a.used()) }

func (a allowance) perStream() int64 {
	if a.Limits.StoreMaxStreamBytes <= 0 {
		return math.MaxInt64
	}
	return a.Limits.StoreMaxStreamBytes
}

package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bridge/bridge/internal/wait"
	"github.com/bridge/bridge/stream"
)

const (
	// electionWait is how long a replica gets to become the leader.
	electionWait = 5 * time.Second
	electionPoll = 25 * time.Millisecond
)

// gaps is what a reader has found missing. A purge leaves gaps too, but only
// before an entry that makes up for them, so they count once the read has ended.
type gaps struct {
	// everySubject means that the reader is given every message of the stream.
	everySubject bool
	// lostEntry is the first entry that is missing since the last fold, and
	// lostSequence the first message since the epoch began. 0 means none.
	lostEntry, lostSequence uint64
	// lostAfterLog means that a message is missing after the last entry, which
	// may have been a later entry.
	lostAfterLog bool
	// short marks the shards that were not the size given when the epoch began.
	short [maxShards]bool
	// lateStart means that the first message does not have the first sequence.
	lateStart bool
}

// noteSequence is told the sequence of the next message.
func (r *reader) noteSequence(sequence uint64) {
	switch {
	case !r.everySubject || sequence <= r.sequence+1:
	case r.sequence == 0: // a restore may start at any sequence
		r.lateStart = true
	default:
		r.lose(r.sequence + 1)
	}
}

func (r *reader) lose(sequence uint64) {
	r.lostSequence, r.lostAfterLog = cmp.Or(r.lostSequence, sequence), true
}

// noteEntry is told the next whole entry of the log.
func (r *reader) noteEntry(h header) {
	r.lostAfterLog = false
	if h.Folded {
		r.lostEntry = 0
	} else if h.Entry != r.entry+1 && r.lostEntry == 0 {
		r.lostEntry = max(h.Entry-1, 1)
	}
	if h.Epoch == r.epoch {
		return
	}
	r.lostSequence = 0
	for shard, size := range r.shards {
		r.short[shard] = len(h.Sizes) == maxShards && size.bytes != h.Sizes[shard]
	}
}

// damage returns an error if the messages so far are not a whole state.
func (r *reader) damage() error {
	switch {
	case r.lostEntry != 0:
		return fmt.Errorf("%w: entry %d of its log is missing or unreadable", ErrDamaged, r.lostEntry)
	case r.lateStart && r.entry == 0:
		return fmt.Errorf("%w: its whole log is missing or unreadable", ErrDamaged)
	case r.lostSequence != 0:
		return fmt.Errorf("%w: message %d of its stream is missing or unreadable", ErrDamaged, r.lostSequence)
	}
	for shard, short := range r.short {
		if short && (r.everySubject || r.wanted[shard]) {
			return shortShard(Shard(shard))
		}
	}
	return nil
}

func shortShard(shard Shard) error {
	return fmt.Errorf("%w: rows of shard %d are missing or unreadable", ErrDamaged, shard)
}

// OnAnyReplica calls read, and while that returns [ErrDamaged], makes another
// replica the leader and calls it again. One replica may have a hole of which
// NATS knows nothing, and every read goes to the leader.
func (j *Journal) OnAnyReplica(ctx context.Context, read func() error) error {
	err := read()
	if !errors.Is(err, ErrDamaged) {
		return err
	}
	fresh, openErr := Open(ctx, j.js, j.name)
	if openErr != nil {
		return openErr
	}
	cluster := fresh.stream.CachedInfo().Cluster
	if fresh.Replicas() == 1 || cluster == nil {
		return err
	}
	for _, replica := range cluster.Replicas {
		if replica.Offline || j.moveLeader(ctx, replica.Name) != nil {
			continue
		}
		if err = read(); !errors.Is(err, ErrDamaged) {
			break
		}
	}
	return cmp.Or(ctx.Err(), err)
}

// moveLeader returns once the given server leads the journal's stream.
func (j *Journal) moveLeader(ctx context.Context, server string) error {
	ctx, cancel := context.WithTimeout(ctx, electionWait)
	defer cancel()
	for {
		// NATS drops a request that comes during an election.
		brief, cancel := context.WithTimeout(ctx, 20*electionPoll)
		if fresh, err := Open(brief, j.js, j.name); err == nil {
			switch cluster := fresh.stream.CachedInfo().Cluster; {
			case cluster == nil || cluster.Leader == "":
			case cluster.Leader == server:
				cancel()
				return nil
			default:
				_ = stream.StepDown(brief, j.js, j.streamName(), server) // the next look tells
			}
		}
		cancel()
		if !wait.For(ctx, electionPoll) {
			return ctx.Err()
		}
	}
}

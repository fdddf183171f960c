package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/wait"
)

// electionPoll is how often a gate looks whether a durable has its new leader.
const electionPoll = 10 * time.Millisecond

var errReaderMoved = errors.New("the durable has moved to a server that has not been checked")

// Gate holds a durable's deliveries back until each is on disk, and until it is
// certain that none was left out by a replica with a hole. [Gate.Pass] is for one
// goroutine.
type Gate struct {
	barrier syncBarrier
	// host is the whole server that a replicated durable runs on, or nil.
	host *jetstream.ClusterInfo
	look func(context.Context) (*jetstream.ConsumerInfo, error)
	// next is the offset after the last that passed, and vouched the number of
	// deliveries that are known to have come from host.
	next, vouched uint64
}

// NewGate returns a gate that only waits for the sync, for the messages that are
// delivered from now on.
func (s *Store) NewGate() *Gate { return &Gate{barrier: newSyncBarrier(s.js, s.events.source)} }

// GateFor returns the gate for a new durable on the events, from which nothing
// has been pulled. It first has any hole recorded in the ledger, and on a cluster
// moves the durable to a server that is whole.
func (s *Store) GateFor(ctx context.Context, durable jetstream.Consumer) (*Gate, error) {
	g, name := s.NewGate(), durable.CachedInfo().Name
	g.next = durable.CachedInfo().Config.OptStartSeq
	g.look = func(ctx context.Context) (*jetstream.ConsumerInfo, error) {
		fresh, err := s.js.Consumer(ctx, s.events.name, name)
		if err != nil {
			return nil, err
		}
		return fresh.CachedInfo(), nil
	}
	for info := durable.CachedInfo(); ; {
		// A server that restarts stops leading, so the durable's is seen first and checked after.
		leader, err := s.events.wholeLeader(ctx)
		switch host := hostOf(info); {
		case err != nil:
			return nil, err
		case leader == "":
			return g, nil
		case host == leader:
			// A server that lacks the first messages starts a new durable after them, for good.
			if first := s.events.source().CachedInfo().State.FirstSeq; info.Delivered.Stream >= max(g.next, first, 1) {
				return nil, fmt.Errorf("the durable starts after offset %d, and not at %d", info.Delivered.Stream, g.next)
			}
			g.host = info.Cluster
			return g, nil
		case host != "":
			if err := stepDown(ctx, s.js, "CONSUMER.LEADER.STEPDOWN."+s.events.name+"."+name, leader); err != nil {
				return nil, err
			}
		}
		if info, err = g.awaitHost(ctx); err != nil {
			return nil, err
		}
	}
}

// awaitHost asks until the durable has a leader. NATS drops a request that comes
// during an election.
func (g *Gate) awaitHost(ctx context.Context) (*jetstream.ConsumerInfo, error) {
	for timeout := 10 * electionPoll; ; timeout = min(2*timeout, time.Second) {
		if !wait.For(ctx, electionPoll) {
			return nil, fmt.Errorf("wait for the durable's leader: %w", ctx.Err())
		}
		brief, cancel := context.WithTimeout(ctx, timeout)
		info, err := g.look(brief)
		if cancel(); err == nil && hostOf(info) != "" {
			return info, nil
		}
	}
}

// Pass returns once msg may be used. After an error it never may, so read again
// from its offset, through a new gate.
func (g *Gate) Pass(ctx context.Context, msg jetstream.Msg) error {
	if g.host == nil {
		return g.barrier.pass(ctx, msg)
	}
	meta, err := msg.Metadata()
	if err != nil {
		return err
	}
	// Offsets may be left out by the durable's filter, or by another server's hole.
	if meta.Sequence.Stream != g.next && meta.Sequence.Consumer > g.vouched {
		ctx, cancel := context.WithTimeout(ctx, scanPatience)
		defer cancel()
		info, err := g.look(ctx)
		if err == nil {
			err = g.Check(info)
		}
		if err != nil {
			return err
		}
		g.vouched = info.Delivered.Consumer
	}
	g.next = meta.Sequence.Stream + 1
	return nil
}

// Check returns an error if the durable has moved to another server. Call it when
// nothing comes, since the hole may be all that there is to deliver.
func (g *Gate) Check(durable *jetstream.ConsumerInfo) error {
	if g.host != nil && !sameLeader(g.host, durable.Cluster) {
		return errReaderMoved
	}
	return nil
}

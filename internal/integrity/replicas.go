package integrity

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/natsio"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/internal/wait"
	"github.com/bridge/bridge/stream"
)

// settleTime lets a write or a purge reach every replica before a second look.
const settleTime = 300 * time.Millisecond

var everything = offsets.Run{From: 1, To: math.MaxUint64}

// comparison is what the replicas of a stream hold in some range.
type comparison struct {
	// held is what any of them has.
	held offsets.Set
	// lacks is what each that was read lacks although it has later messages, and
	// behind what it has not reached.
	lacks, behind map[string]offsets.Set
	// unread says why a server could not be compared.
	unread map[string]string
}

// compareReplicas reads a range of a stream on each server, brings the ledger's
// list of short replicas up to date, and takes the lead from a short one.
func compareReplicas(ctx context.Context, store *stream.Store, name string, span offsets.Run) (comparison, error) {
	source, err := natsio.Stream(ctx, store.JetStream(), name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return comparison{}, recordShort(ctx, store, name, nil)
	}
	if err != nil {
		return comparison{}, err
	}
	info := source.CachedInfo()
	examined := offsets.Set{span}
	span.To = min(span.To, info.State.LastSeq)
	c, err := readReplicas(ctx, store, info, span)
	if err == nil && c.differs() {
		err = c.confirm(ctx, store, info, span)
	}
	if err != nil {
		return c, err
	}

	state, err := store.Ledger().Read(ctx)
	if err != nil {
		return c, err
	}
	shortfall := ledger.Shortfall{}
	for _, server := range serversOf(info) {
		lacks := state.Short[name][server]
		if found, read := c.lacks[server]; read {
			lacks = lacks.Without(examined).Union(found)
		}
		if len(lacks) > 0 {
			shortfall[server] = lacks
		}
	}
	if err := recordShort(ctx, store, name, shortfall); err != nil {
		return c, err
	}
	return c, demote(ctx, store, info, shortfall)
}

func (c comparison) differs() bool {
	for server := range c.lacks {
		if len(c.lacks[server]) > 0 || len(c.behind[server]) > 0 {
			return true
		}
	}
	return false
}

// confirm keeps only the differences that are still there a moment later, since
// the servers are read one after another.
func (c *comparison) confirm(ctx context.Context, store *stream.Store, info *jetstream.StreamInfo, span offsets.Run) error {
	if !wait.For(ctx, settleTime) {
		return ctx.Err()
	}
	again, err := readReplicas(ctx, store, info, span)
	for server := range again.lacks {
		before := c.lacks[server].Union(c.behind[server])
		again.lacks[server] = again.lacks[server].Intersect(before)
		if behind := again.behind[server].Intersect(before); len(behind) > 0 {
			again.unread[server] = fmt.Sprintf("it has not caught up with %s, and lacks %s", info.Config.Name, behind.Describe())
		}
	}
	*c = again
	return err
}

func serversOf(info *jetstream.StreamInfo) (servers []string) {
	if info.Config.Replicas == 1 || info.Cluster == nil {
		return nil
	}
	if info.Cluster.Leader != "" {
		servers = append(servers, info.Cluster.Leader)
	}
	for _, replica := range info.Cluster.Replicas {
		servers = append(servers, replica.Name)
	}
	return servers
}

// isUp reports whether the leader has heard from a replica lately.
func isUp(replica *jetstream.PeerInfo) bool {
	return !replica.Offline && (replica.Current || replica.Active > 0 && replica.Active < 2*time.Second)
}

func readReplicas(ctx context.Context, store *stream.Store, info *jetstream.StreamInfo, span offsets.Run) (comparison, error) {
	c := comparison{lacks: map[string]offsets.Set{}, behind: map[string]offsets.Set{}, unread: map[string]string{}}
	if info.Config.Replicas == 1 {
		return c, nil
	}
	if info.Cluster == nil || info.Cluster.Leader == "" {
		return c, fmt.Errorf("stream %s has no leader", info.Config.Name)
	}
	for _, replica := range info.Cluster.Replicas {
		if !isUp(replica) {
			c.unread[replica.Name] = "it is down"
		}
	}
	held, reached := map[string]offsets.Set{}, map[string]uint64{}
	for _, server := range serversOf(info) {
		if c.unread[server] != "" {
			continue
		}
		var err error
		switch held[server], reached[server], err = readReplica(ctx, store.JetStream(), info.Config.Name, server, span); {
		case err == nil:
			c.held = c.held.Union(held[server])
		case server == info.Cluster.Leader || ctx.Err() != nil:
			return c, err
		default:
			c.unread[server] = err.Error()
			delete(held, server)
		}
	}
	wanted := c.held
	for _, part := range ledger.Parts {
		if info.Config.Name == streamOf(store, part) { // what is known to be missing may linger on some
			wanted = wanted.Without(store.Ledger().Last().Account(part).Missing)
		}
	}
	for server := range held {
		absent, passed := wanted.Without(held[server]), offsets.Between(1, reached[server])
		c.lacks[server], c.behind[server] = absent.Intersect(passed), absent.Without(passed)
	}
	return c, nil
}

// readReplica returns what one server holds of a range, and a sequence that it
// has reached: one beyond the range, if it has such a message.
func readReplica(ctx context.Context, js jetstream.JetStream, name, server string, span offsets.Run) (held offsets.Set, reached uint64, err error) {
	for msg, err := range stream.Scan(ctx, js, stream.Range{Stream: name, From: span.From, Replica: server, HeadersOnly: true}) {
		if err != nil {
			return nil, 0, err
		}
		if reached = msg.Sequence; reached > span.To {
			break
		}
		held.Append(reached)
	}
	return held, reached, nil
}

func streamOf(store *stream.Store, part ledger.Part) string {
	if part == ledger.Quarantine {
		return store.Names().Stream(stream.QuarantineName)
	}
	return store.Names().Stream(stream.Name)
}

func recordShort(ctx context.Context, store *stream.Store, name string, shortfall ledger.Shortfall) error {
	if known := store.Ledger().Last().Short[name]; len(known)+len(shortfall) == 0 || reflect.DeepEqual(known, shortfall) {
		return nil
	}
	return store.Ledger().RecordShort(ctx, name, shortfall)
}

// demote hands a stream from a short leader to a whole replica, if one is ready.
// While a short one leads, any other that restarts takes on its hole.
func demote(ctx context.Context, store *stream.Store, info *jetstream.StreamInfo, shortfall ledger.Shortfall) error {
	if info.Cluster == nil || shortfall[info.Cluster.Leader] == nil {
		return nil
	}
	for _, replica := range info.Cluster.Replicas {
		if replica.Current && !replica.Offline && shortfall[replica.Name] == nil {
			return stream.StepDown(ctx, store.JetStream(), info.Config.Name, replica.Name)
		}
	}
	return nil
}

// countsAgree reports whether the servers that are up hold as many messages of a
// stream as its leader, but for those that are known to be short.
func countsAgree(ctx context.Context, store *stream.Store, name string) (bool, error) {
	js := store.JetStream()
	// A write on its way makes the counts differ too, but not time after time.
	for range 3 {
		before, err := natsio.Stream(ctx, js, name)
		if err != nil {
			return false, err
		}
		info, up := before.CachedInfo(), 1
		if info.Config.Replicas == 1 || info.Cluster == nil {
			return true, nil
		}
		for _, replica := range info.Cluster.Replicas {
			if isUp(replica) {
				up++
			}
		}
		counts, err := stream.CountReplicas(ctx, js, before, up)
		if err != nil {
			return false, err
		}
		after, err := natsio.Stream(ctx, js, name)
		if err != nil {
			return false, err
		}
		least, most := min(info.State.Msgs, after.CachedInfo().State.Msgs), max(info.State.Msgs, after.CachedInfo().State.Msgs)
		short := store.Ledger().Last().Short[name]
		maps.DeleteFunc(counts, func(server string, count uint64) bool {
			return short[server] != nil || least <= count && count <= most
		})
		if len(counts) == 0 {
			return true, nil
		}
	}
	return false, nil
}

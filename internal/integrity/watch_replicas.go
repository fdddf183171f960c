package integrity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/natsio"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/internal/wait"
	"github.com/bridge/bridge/stream"
)

const (
	// The replicas of the events are counted every eventsInterval, and those of
	// the other streams every othersInterval, unless a server comes or goes.
	eventsInterval, othersInterval = 10 * time.Second, time.Minute
	// catchUpTime is how long after a change a server may still be fetching what
	// it missed. Its replicas are counted at once, and again after that.
	catchUpTime = 3 * time.Second
)

// KeepComparing compares the replicas of a cluster until ctx ends, and keeps short
// ones from leading. On a single server it does nothing.
func (w *Watcher) KeepComparing(ctx context.Context) {
	var members string
	var eventsDue, othersDue time.Time
	for ; ctx.Err() == nil; wait.For(ctx, auditInterval) {
		short := w.Store.Ledger().Last().Short
		if w.Store.Replicas() == 1 && len(short) == 0 {
			continue
		}
		w.demoteShort(ctx)
		info, err := w.Store.Info(ctx)
		if err != nil {
			continue
		}
		now, changed := time.Now(), membership(info) != members
		members = membership(info)
		all := changed || now.After(othersDue)
		if !all && now.Before(eventsDue) {
			continue
		}
		err = w.compareCounts(ctx, all)
		eventsDue = time.Now().Add(eventsInterval)
		if all {
			othersDue = time.Now().Add(othersInterval)
		}
		if changed || err != nil && all {
			othersDue = time.Now().Add(catchUpTime)
		}
	}
}

// membership changes when a server of a stream stops, returns or takes the lead.
func membership(info *jetstream.StreamInfo) string {
	if info.Cluster == nil {
		return ""
	}
	peers := []string{fmt.Sprint(info.Cluster.Leader, info.Cluster.LeaderSince)}
	for _, replica := range info.Cluster.Replicas {
		peers = append(peers, fmt.Sprint(replica.Name, isUp(replica)))
	}
	slices.Sort(peers)
	return fmt.Sprint(peers)
}

func (w *Watcher) demoteShort(ctx context.Context) {
	for name, shortfall := range w.Store.Ledger().Last().Short {
		if source, err := natsio.Stream(ctx, w.Store.JetStream(), name); err == nil {
			_ = demote(ctx, w.Store, source.CachedInfo(), shortfall) // it is tried again in a second
		}
	}
}

// compareCounts counts the replicas of the events, or of all streams, and reads
// those that differ.
func (w *Watcher) compareCounts(ctx context.Context, all bool) (err error) {
	plain := []string{stream.Name}
	if all {
		if plain, err = stream.Streams(ctx, w.Store.JetStream()); err != nil {
			return err
		}
		slices.Reverse(plain) // the events before the consumers' streams
	}
	for _, name := range plain {
		if name == stream.IndexName {
			continue
		}
		name = w.Store.Names().Stream(name)
		agree, compareErr := countsAgree(ctx, w.Store, name)
		if !agree && compareErr == nil {
			_, compareErr = compareReplicas(ctx, w.Store, name, everything)
		}
		err = errors.Join(err, compareErr)
	}
	return errors.Join(err, w.recheckShort(ctx))
}

// recheckShort finds the short replicas that have been repaired. It reads the
// first message that each lacked, and all of the stream only if that has come.
func (w *Watcher) recheckShort(ctx context.Context) error {
	for name, shortfall := range w.Store.Ledger().Last().Short {
		for server, lacks := range shortfall {
			c, err := compareReplicas(ctx, w.Store, name, offsets.Run{From: lacks.First(), To: lacks.First()})
			if err == nil && len(c.lacks[server]) == 0 && c.unread[server] == "" {
				_, err = compareReplicas(ctx, w.Store, name, everything)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

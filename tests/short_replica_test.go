package tests

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/integrity"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

func TestAShortReplicaIsFoundDemotedAndNeverRead(t *testing.T) {
	t.Parallel()
	cluster := startNATS(t, rig.NATSOptions{Nodes: 3})
	short, others := cluster.Nodes[2], &rig.NATS{Nodes: cluster.Nodes[:2]}
	s := newDamageSite(t, externalNATS(others.URL()))
	bridge := s.serve()
	store, err := stream.Dial(t.Context(), stream.Server{URL: others.URL()})
	require.NoError(t, err)
	defer store.Close()
	leader := func() string {
		if info, err := store.Info(t.Context()); err == nil {
			return info.Cluster.Leader
		}
		return ""
	}
	makeItLead := func() {
		eventually(t, func() error {
			if leader() == short.Name {
				return nil
			}
			return errors.Join(errors.New("it does not lead"), stream.StepDown(t.Context(), store.JetStream(), stream.Name, short.Name))
		})
	}
	eventually(t, func() error { return s.try("consumers", "pause", "late") })
	s.sendLarge(1, 90)
	s.awaitCalls("early", 90)
	require.Contains(t, s.run("store", "check"), "90 events, 0 quarantined requests and 2 consumers, on 3 replicas")

	// It returns without a block, and calls itself current.
	require.NoError(t, short.Stop())
	require.Contains(t, s.fail("store", "check"), "the copies on "+short.Name+" could not be checked")
	require.NoError(t, os.Remove(blockPath(short.Dir, stream.Name, 1)))
	require.NoError(t, short.Start(t.Context()))
	s.expectMetrics(figures{"bridge_store_short_replicas": 1})
	_, err = bridge.WaitLine(t.Context(), "empty its store_dir")
	require.NoError(t, err)
	eventually(t, func() error {
		found := s.findings()
		return differs(slices.EqualFunc(found, []uint64{40}, func(f integrity.Finding, count uint64) bool {
			return f.Server == short.Name && f.Stream == stream.Name && f.From == 1 && f.Count == count
		}), true)
	})

	// With no bridge to demote it, a command does not read from it either.
	require.NoError(t, bridge.Stop())
	makeItLead()
	require.Contains(t, s.run("backup", "all.backup"), "90 events")
	require.NotEqual(t, short.Name, leader())
	makeItLead()
	require.Len(t, s.events(), 90)

	// A new durable that begins on it starts after the hole, and must not be used.
	for moved := false; !moved; {
		durable, err := store.JetStream().CreateConsumer(t.Context(), stream.Name, jetstream.ConsumerConfig{
			Durable: "probe", DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: 1,
		})
		require.NoError(t, err)
		if moved = durable.CachedInfo().Delivered.Stream > 0; moved {
			eventually(t, func() error {
				_, err := store.GateFor(t.Context(), durable)
				require.Error(t, err)
				return differs(strings.Contains(err.Error(), "starts after offset 40"), true)
			})
		}
		require.NoError(t, store.JetStream().DeleteConsumer(t.Context(), stream.Name, "probe"))
	}

	makeItLead()
	s.serve()
	eventually(t, func() error { return s.try("consumers", "resume", "late") })
	s.awaitCalls("late", 90)
	require.NotEqual(t, short.Name, leader())
	s.awaitLost(0)

	require.NoError(t, short.Stop())
	require.NoError(t, os.RemoveAll(filepath.Join(short.Dir, "jetstream")))
	require.NoError(t, short.Start(t.Context()))
	s.expectMetrics(figures{"bridge_store_short_replicas": 0})
	eventually(t, func() error { return s.try("store", "check") })
}

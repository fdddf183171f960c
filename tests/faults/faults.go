//go:build linux

package main

import (
	"slices"

	"github.com/bridge/bridge/tests/faults/history"
)

// fault is a kind of trouble. inject causes it and returns once it is over.
type fault struct {
	name   string
	inject func(*strike) error
	// effect is what it may do to a consumer, if anything.
	effect history.Effect
	// only are the topologies in which it can happen, if not all.
	only      []topology
	needsDisk bool
	// opensRound is for a fault that needs a sound system to begin, and alone for
	// one that needs it throughout.
	opensRound, alone bool
}

const (
	delays       = history.Delays
	stopsCommits = history.StopsCommits
	freezes      = history.Freezes
)

var (
	external    = []topology{single, cluster}
	oneCopy     = []topology{embedded, single}
	clusterOnly = []topology{cluster}
)

var allFaults = []fault{
	{name: "bridge killed", effect: stopsCommits, inject: func(s *strike) error { return s.kill(s.anyOf(s.bridges)) }},
	{name: "bridge frozen", effect: freezes, inject: func(s *strike) error { return s.freeze(s.working("mirror", s.bridges)) }},
	{name: "bridge restarted", effect: delays, inject: (*strike).restartBridge},
	{name: "bridge killed while starting", effect: stopsCommits, inject: func(s *strike) error { return s.killWhileStarting(s.anyOf(s.bridges)) }},
	{name: "consumer killed", effect: stopsCommits, inject: func(s *strike) error { return s.kill(s.working("ledger", s.ledgers)) }},
	{name: "consumer frozen", effect: freezes, inject: func(s *strike) error { return s.freeze(s.working("ledger", s.ledgers)) }},
	{name: "senders' link cut", inject: func(s *strike) error { return s.cut(s.anyDoor()) }},
	{name: "senders' link slow", inject: func(s *strike) error { return s.slow(s.anyDoor()) }},
	{name: "store full", opensRound: true, inject: (*strike).fillStore},
	{name: "key server down", inject: (*strike).hideKeys},
	{name: "key rotated", inject: func(s *strike) error { s.confirmo.Rotate(); return nil }},
	{name: "sink failing", effect: delays, inject: (*strike).failSink},
	{name: "Postgres restarted", effect: delays, inject: func(s *strike) error { return s.database.restart(s.coin(), s.length) }},
	{name: "disk full", effect: stopsCommits, needsDisk: true, inject: (*strike).fillDisk},
	{name: "power cut", effect: stopsCommits, needsDisk: true, inject: (*strike).blackOut},
	{name: "full disk, then a power cut", effect: stopsCommits, needsDisk: true, inject: (*strike).fillDiskAndCutPower},

	{name: "node killed", effect: stopsCommits, only: external, inject: func(s *strike) error { return s.kill(s.anyOf(s.nodes)) }},
	{name: "node frozen", effect: stopsCommits, only: external, inject: func(s *strike) error { return s.freeze(s.anyOf(s.nodes)) }},
	{name: "node killed while starting", effect: stopsCommits, only: external, inject: func(s *strike) error { return s.killWhileStarting(s.anyOf(s.nodes)) }},
	{name: "node's power cut", effect: stopsCommits, only: external, needsDisk: true, inject: func(s *strike) error { return s.cutPower(s.anyOf(s.nodes)) }},
	{name: "link to NATS cut", effect: stopsCommits, only: external, inject: func(s *strike) error { return s.cut(s.anyOf(slices.Concat(s.bridges, s.ledgers)).links) }},

	{name: "flipped bit", effect: stopsCommits, only: oneCopy, alone: true, inject: damaging(flipEvent)},
	{name: "short block", effect: stopsCommits, only: oneCopy, alone: true, inject: damaging(shortBlock)},
	{name: "missing block", effect: stopsCommits, only: oneCopy, alone: true, inject: damaging(missingBlock)},
	{name: "lost tail", effect: stopsCommits, only: oneCopy, alone: true, inject: damaging(lostTail)},
	{name: "damaged consumer", effect: stopsCommits, only: oneCopy, alone: true, inject: damaging(damagedConsumer)},
	{name: "damaged meta file", effect: stopsCommits, only: []topology{embedded}, alone: true, inject: damaging(damagedMeta)},

	{name: "node's links cut", effect: stopsCommits, only: clusterOnly, inject: func(s *strike) error { return s.cut(s.anyOf(s.nodes).links) }},
	{name: "node's links slow", effect: stopsCommits, only: clusterOnly, inject: func(s *strike) error { return s.slow(s.anyOf(s.nodes).links) }},
	{name: "leader lost", effect: stopsCommits, only: clusterOnly, inject: (*strike).loseLeader},
	{name: "short replica", effect: stopsCommits, only: clusterOnly, needsDisk: true, alone: true, inject: (*strike).shortenReplica},
	{name: "damaged replica", effect: stopsCommits, only: clusterOnly, alone: true, inject: (*strike).damageReplica},
}

// possibleFaults returns the faults that this run can and should inject.
func (w *world) possibleFaults() []fault {
	return slices.DeleteFunc(slices.Clone(allFaults), func(f fault) bool {
		return f.only != nil && !slices.Contains(f.only, w.topology) || f.needsDisk && w.noDisks != nil || !w.only.MatchString(f.name)
	})
}

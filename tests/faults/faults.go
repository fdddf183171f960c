//go:build linux

package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

// fault is a kind of trouble. inject causes it and returns once it is over.
type fault struct {
	name   string
	inject func(*strike) error
	// clusterOnly and needsDisk say where it can happen.
	clusterOnly, needsDisk bool
	// opensRound is for a fault that needs a sound system to begin.
	opensRound bool
}

var allFaults = []fault{
	{name: "bridge killed", inject: func(s *strike) error { return s.kill(s.anyOf(s.bridges)) }},
	{name: "bridge frozen", inject: func(s *strike) error { return s.freeze(s.working("mirror", s.bridges)) }},
	{name: "bridge restarted", inject: func(s *strike) error { s.anyOf(s.bridges).signal(syscall.SIGTERM); return nil }},
	{name: "consumer killed", inject: func(s *strike) error { return s.kill(s.working("ledger", s.ledgers)) }},
	{name: "consumer frozen", inject: func(s *strike) error { return s.freeze(s.working("ledger", s.ledgers)) }},
	{name: "senders' link cut", inject: func(s *strike) error { return s.cut(s.anyDoor()) }},
	{name: "senders' link slow", inject: func(s *strike) error { return s.slow(s.anyDoor()) }},
	{name: "store full", opensRound: true, inject: (*strike).fillStore},
	{name: "key server down", inject: (*strike).hideKeys},
	{name: "key rotated", inject: func(s *strike) error { s.confirmo.Rotate(); return nil }},
	{name: "sink failing", inject: (*strike).failSink},
	{name: "Postgres restarted", inject: func(s *strike) error { return s.database.restart(s.coin(), s.length) }},
	{name: "disk full", needsDisk: true, inject: (*strike).fillDisk},
	{name: "power cut", needsDisk: true, inject: (*strike).blackOut},

	{name: "node killed", clusterOnly: true, inject: func(s *strike) error { return s.kill(s.anyOf(s.nodes)) }},
	{name: "node frozen", clusterOnly: true, inject: func(s *strike) error { return s.freeze(s.anyOf(s.nodes)) }},
	{name: "node's links cut", clusterOnly: true, inject: func(s *strike) error { return s.cut(s.anyOf(s.nodes).links) }},
	{name: "node's links slow", clusterOnly: true, inject: func(s *strike) error { return s.slow(s.anyOf(s.nodes).links) }},
	{name: "node's power cut", clusterOnly: true, needsDisk: true, inject: func(s *strike) error { return s.cutPower(s.anyOf(s.nodes)) }},
	{name: "leader lost", clusterOnly: true, inject: (*strike).loseLeader},
	{name: "link to NATS cut", clusterOnly: true, inject: func(s *strike) error { return s.cut(s.anyOf(slices.Concat(s.bridges, s.ledgers)).links) }},
}

// possibleFaults returns the faults that this run can and should inject.
func (w *world) possibleFaults() []fault {
	return slices.DeleteFunc(slices.Clone(allFaults), func(f fault) bool {
		return f.clusterOnly && w.topology != cluster || f.needsDisk && w.noDisks != nil || !w.only.MatchString(f.name)
	})
}

// strike is one injection of a fault.
type strike struct {
	*world
	ctx    context.Context
	random *rand.Rand
	length time.Duration
	// details say what it chose, for the log.
	details []string
}

func (s *strike) coin() bool { return s.random.IntN(2) == 0 }

func (s *strike) chose(target *service) *service {
	s.details = append(s.details, target.name)
	return target
}

func (s *strike) anyOf(services []*service) *service {
	return s.chose(services[s.random.IntN(len(services))])
}

func (s *strike) anyDoor() []*rig.Link {
	return []*rig.Link{s.doors[slices.Index(s.bridges, s.anyOf(s.bridges))]}
}

// working returns the copy that runs a consumer, since hitting its standby would prove little.
func (s *strike) working(consumer string, copies []*service) *service {
	if i := slices.IndexFunc(copies, func(c *service) bool { return c.is(s.holders[consumer]) }); i >= 0 {
		return s.chose(copies[i])
	}
	return s.anyOf(copies)
}

func (s *strike) kill(target *service) error {
	defer kill(target)()
	time.Sleep(s.length)
	return nil
}

func (s *strike) freeze(target *service) error {
	target.freeze(s.length)
	return nil
}

// blackOut cuts all power at the worst moment: while NATS is writing a batch.
func (s *strike) blackOut() error {
	ctx, cancel := context.WithTimeout(s.ctx, time.Second)
	defer cancel()
	watch, err := s.store.JetStream().Conn().Subscribe(stream.SourceSubjects("*"), func(msg *nats.Msg) {
		if msg.Header.Get("Nats-Batch-Commit") != "" {
			cancel()
		}
	})
	if err == nil { // or else NATS is down already
		defer watch.Unsubscribe() //nolint:errcheck // the connection may be down
		<-ctx.Done()
		time.Sleep(between(s.random, 0, 2*time.Millisecond))
	}
	return s.cutPower(slices.Concat(s.nodes, s.bridges)...)
}

// cutPower does not wait for the processes to end, so a sync that is under way
// is cut short too.
func (s *strike) cutPower(targets ...*service) error {
	defer kill(targets...)()
	var cuts errgroup.Group
	for _, target := range targets {
		if target.disk != nil {
			cuts.Go(target.disk.CutPower)
		}
	}
	time.Sleep(s.length / 4)
	return cuts.Wait()
}

func (s *strike) cut(links []*rig.Link) error {
	if s.coin() {
		s.details = append(s.details, "silent")
		return s.impair(links, rig.Condition{Silent: true})
	}
	return s.impair(links, rig.Condition{Broken: true})
}

func (s *strike) slow(links []*rig.Link) error {
	return s.impair(links, rig.Condition{Delay: between(s.random, 20*time.Millisecond, time.Second)})
}

func (s *strike) impair(links []*rig.Link, condition rig.Condition) error {
	for _, link := range links {
		link.Set(condition)
		defer link.Set(rig.Condition{})
	}
	time.Sleep(s.length)
	return nil
}

// loseLeader takes the stream's leader away for as long as an election can take.
func (s *strike) loseLeader() error {
	s.length = max(s.length, 9*time.Second)
	switch leader := s.chose(s.leader); s.random.IntN(3) {
	case 0:
		s.details = append(s.details, "killed")
		return s.kill(leader)
	case 1:
		s.details = append(s.details, "frozen")
		return s.freeze(leader)
	default:
		s.details = append(s.details, "cut off")
		return s.cut(leader.links)
	}
}

func (s *strike) hideKeys() error {
	s.confirmo.SetDown(true)
	defer s.confirmo.SetDown(false)
	time.Sleep(s.length)
	return nil
}

func (s *strike) failSink() error {
	s.sink.failing.Store(true)
	defer s.sink.failing.Store(false)
	time.Sleep(s.length)
	return nil
}

func (s *strike) fillDisk() error {
	target := s.anyOf(s.stores())
	if err := target.disk.Fill(); err != nil {
		return err
	}
	time.Sleep(s.length)
	if s.topology == cluster { // a node that ran out of space stays out until it is restarted
		defer kill(target)()
	}
	return target.disk.Free()
}

// fillStore brings the stream's limit down to just above its size. The senders
// wait meanwhile, as a bridge does not start on a stream that is over its limit.
func (s *strike) fillStore() error {
	resume := s.senders.hold()
	err := s.limitStream(func(size int64) int64 { return size + 64<<10 })
	if resume(); err != nil {
		return err
	}
	time.Sleep(s.length)
	return s.limitStream(func(int64) int64 { return -1 })
}

func (s *strike) limitStream(limit func(size int64) int64) error {
	return rig.Until(s.ctx, func() error {
		ctx, cancel := context.WithTimeout(s.ctx, requestTimeout)
		defer cancel()
		events, err := s.store.JetStream().Stream(ctx, stream.Name)
		if err != nil {
			return err
		}
		info := events.CachedInfo()
		info.Config.MaxBytes = limit(int64(info.State.Bytes))
		_, err = s.store.JetStream().UpdateStream(ctx, info.Config)
		return err
	})
}

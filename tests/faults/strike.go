//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/bridge/bridge/tests/faults/history"
	"github.com/bridge/bridge/tests/rig"
)

// strike is one injection of a fault.
type strike struct {
	*world
	name   string
	ctx    context.Context
	random *rand.Rand
	length time.Duration
	// target is the one service that it chose, if any, and details say what it
	// chose for the log.
	target  *service
	details []string
}

// record returns what the checker is told of the strike. One that hits a store
// reaches every process.
func (s *strike) record(f fault, from time.Time) history.Fault {
	record := history.Fault{Name: f.name, Effect: f.effect, From: from}
	if s.target != nil && !slices.Contains(s.stores(), s.target) {
		record.Service = s.target.name
	}
	return record
}

func (s *strike) coin() bool { return s.random.IntN(2) == 0 }

func (s *strike) chose(target *service) *service {
	s.target, s.details = target, append(s.details, target.name)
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
	if i := slices.IndexFunc(copies, func(c *service) bool { return c.runOf(s.holders[consumer]) != "" }); i >= 0 {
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

// restartBridge lasts until the bridge has stopped, which a hanging consumer draws out.
func (s *strike) restartBridge() error {
	target := s.anyOf(s.bridges)
	defer stop(syscall.SIGTERM, target)()
	return target.awaitExit(s.ctx)
}

// killWhileStarting kills several starts in a row, at times from 10 to 640 ms. Each
// start of a bridge has a stream's settings to change.
func (s *strike) killWhileStarting(target *service) (err error) {
	for i := range 6 {
		revive := kill(target)
		err = errors.Join(err, target.awaitExit(s.ctx))
		if target.config != "" {
			err = errors.Join(err, s.configure(target, fmt.Sprintf("stream: {dedup_window: %dh}\n", 100+i)))
		}
		revive()
		time.Sleep(between(s.random, 10*time.Millisecond<<i, 20*time.Millisecond<<i))
	}
	return err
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

//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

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

func (s *strike) fillDisk() error {
	target := s.anyOf(s.stores())
	if err := target.disk.Fill(); err != nil {
		return err
	}
	time.Sleep(s.length)
	if s.topology != embedded { // a node that ran out of space stays out until it is restarted
		defer kill(target)()
	}
	return target.disk.Free()
}

// fillDiskAndCutPower leaves senders time to retry what the full disk refused,
// since NATS then calls duplicates what it has not synced.
func (s *strike) fillDiskAndCutPower() error {
	target := s.anyOf(s.stores())
	if err := target.disk.Fill(); err != nil {
		return err
	}
	time.Sleep(s.length)
	defer kill(target)()
	return errors.Join(s.cutPower(target), target.disk.Free())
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

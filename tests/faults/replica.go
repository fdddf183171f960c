//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/faults/history"
	"github.com/bridge/bridge/tests/rig"
)

const (
	// blockSize is that of NATS's files of events, and of the Raft log that it compacts.
	blockSize = 8 << 20
	// bulkSize is the size of an event that is sent to fill blocks.
	bulkSize = 512 << 10
)

// sendExtras delivers so many new events of a size, and returns once each has its verdict.
func (s *strike) sendExtras(count, size int) {
	for numbers := range slices.Chunk(make([]struct{}, count), max(1, 4*bulkSize/max(size, 1))) {
		var deliveries []<-chan struct{}
		for range numbers {
			deliveries = append(deliveries, s.senders.send(s.ctx, extraRequest(s.extras.Add(1), size)))
		}
		for _, over := range deliveries {
			<-over
		}
	}
}

// shortenReplica takes the path by which nats-server leaves a hole in a replica. A
// follower is killed while it catches up, with blocks that it has not synced. Its
// next run syncs only the blocks that it adds, and then loses power.
func (s *strike) shortenReplica() error {
	target := s.anyOf(slices.DeleteFunc(slices.Clone(s.nodes), func(node *service) bool { return node == s.leader }))
	revive := kill(target)
	s.sendExtras(4*blockSize/bulkSize, bulkSize)
	held, err := bytesHeld(target)
	for _, link := range target.links { // so that the kill comes before the end
		link.Set(rig.Condition{Delay: 3 * time.Millisecond})
	}
	revive()
	if err == nil {
		err = rig.Until(s.ctx, func() error {
			if now, err := bytesHeld(target); now < held+2*blockSize {
				return errors.Join(fmt.Errorf("%s does not catch up: it had %d bytes, and has %d", target.name, held, now), err)
			}
			return nil
		})
	}
	revive = kill(target)
	for _, link := range target.links {
		link.Set(rig.Condition{})
	}
	err = errors.Join(err, target.awaitExit(s.ctx))
	if revive(); err != nil {
		return err
	}
	return errors.Join(s.awaitReplicas(), s.cutPower(target))
}

// bytesHeld is the size of a node's events. The number of its blocks says little,
// since NATS makes them small if it loads a stream that has a low max_bytes.
func bytesHeld(node *service) (size int64, err error) {
	blocks, err := rig.Blocks(node.disk.Dir(), stream.Name)
	for _, block := range blocks {
		size += block.Size
	}
	return size, err
}

// damageReplica takes a block from one node, which may be the leader, and repairs
// that node as docs/cluster.md says.
func (s *strike) damageReplica() error {
	target := s.anyOf(s.nodes)
	s.sendExtras(blockSize/bulkSize+1, bulkSize)
	if err := s.awaitReplicas(); err != nil {
		return err
	}
	before, err := s.readStream(s.ctx)
	if err != nil {
		return err
	}
	d := history.Damage{Name: s.name, Part: target.name, Certain: true}
	defer func() { s.damages = append(s.damages, d) }()

	// After a kill, the Raft log might bring the block back.
	err = s.whileStopped(target, syscall.SIGTERM, func() error { return missingBlock.apply(s, target.store, &d) })
	if err == nil {
		err = s.awaitReplicas()
	}
	if err == nil {
		d.Found, err = s.audit(s.ctx, before)
	}
	if err == nil {
		err = s.whileStopped(target, syscall.SIGTERM, func() error { return emptyDir(target.store) })
	}
	if err == nil {
		err = s.awaitReplicas()
	}
	if err == nil {
		d.Repaired, err = s.audit(s.ctx, before)
	}
	return err
}

func emptyDir(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}

// awaitReplicas returns once every node has caught up with a new event.
func (s *strike) awaitReplicas() error {
	var offset uint64
	err := rig.Until(s.ctx, func() error {
		ctx, cancel := context.WithTimeout(s.ctx, requestTimeout)
		defer cancel()
		info, err := s.store.Info(ctx)
		if err == nil {
			offset = info.State.LastSeq + 1
		}
		return err
	})
	if err != nil {
		return err
	}
	s.sendExtras(1, 0)
	return rig.AwaitReplicas(s.ctx, s.store.JetStream(), stream.Name, len(s.nodes), offset)
}

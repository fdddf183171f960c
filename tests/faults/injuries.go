//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/faults/history"
	"github.com/bridge/bridge/tests/rig"
)

// injury is a way to damage the files of a store that is stopped.
type injury struct {
	// apply notes in d what the checker should expect.
	apply                        func(s *strike, store string, d *history.Damage) error
	needsTwoBlocks, harmsNoEvent bool
}

var flipEvent = injury{apply: func(s *strike, store string, d *history.Damage) error {
	if s.topology == embedded { // an external server cuts off the rest of the block
		d.MostLost = 1
	}
	block, err := s.block(store, stream.Name, 0)
	if err != nil {
		return err
	}
	return s.flipBit(block.Path)
}}

var shortBlock = injury{needsTwoBlocks: true, apply: func(s *strike, store string, _ *history.Damage) error {
	block, err := s.block(store, stream.Name, 1)
	if err != nil {
		return err
	}
	// The small events come before the bulk.
	return os.Truncate(block.Path, s.random.Int64N(block.Size)>>s.random.IntN(4))
}}

var missingBlock = injury{needsTwoBlocks: true, apply: func(s *strike, store string, _ *history.Damage) error {
	block, err := s.block(store, stream.Name, 1)
	if err != nil {
		return err
	}
	return os.Remove(block.Path)
}}

var lostTail = injury{apply: func(s *strike, store string, _ *history.Damage) error {
	block, err := s.block(store, stream.Name, 0)
	if err != nil {
		return err
	}
	return os.Truncate(block.Path, max(0, block.Size-16<<10-s.random.Int64N(128<<10)))
}}

var damagedMeta = injury{harmsNoEvent: true, apply: func(s *strike, store string, _ *history.Damage) error {
	name := oneOf(s, stream.Name, stream.Name, stream.QuarantineName, stream.LedgerName, stream.JournalPrefix+"payments")
	dir, err := rig.StreamDir(store, name)
	if err != nil {
		return err
	}
	file := filepath.Join(dir, oneOf(s, "meta.inf", "meta.sum"))
	if oneOf(s, "flipped", "removed") == "removed" {
		return os.Remove(file)
	}
	return s.flipBit(file)
}}

var damagedConsumer = injury{harmsNoEvent: true, apply: func(s *strike, store string, d *history.Damage) error {
	d.Part = oneOf(s, "mirror", "payments", "archive", "ledger")
	name := stream.JournalPrefix + d.Part
	if d.Certain = oneOf(s, "flipped", "removed") == "removed"; d.Certain {
		dir, err := rig.StreamDir(store, name)
		return errors.Join(err, os.RemoveAll(dir))
	}
	// The bit may be in an entry that a later one has replaced.
	block, err := s.block(store, name, 0)
	if err != nil {
		return err
	}
	return s.flipBit(block.Path)
}}

func oneOf(s *strike, choices ...string) string {
	choice := choices[s.random.IntN(len(choices))]
	s.details = append(s.details, choice)
	return choice
}

// block returns the block of a stream that has so many after it.
func (s *strike) block(store, name string, fromEnd int) (rig.Block, error) {
	blocks, err := rig.Blocks(store, name)
	if len(blocks) <= fromEnd {
		return rig.Block{}, errors.Join(fmt.Errorf("%s has only %d blocks", name, len(blocks)), err)
	}
	block := blocks[len(blocks)-1-fromEnd]
	s.details = append(s.details, filepath.Base(block.Path))
	return block, nil
}

func (s *strike) flipBit(file string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	at := s.random.IntN(len(data))
	s.details = append(s.details, fmt.Sprintf("byte %d of %d", at, len(data)))
	data[at] ^= 1 << s.random.IntN(8)
	return os.WriteFile(file, data, 0o600)
}

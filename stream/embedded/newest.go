package embedded

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/bridge/bridge/stream"
)

// NATS keeps the newest block of a stream open, and goes on acknowledging writes
// to it after another program has deleted or replaced it. So the bridge holds each
// of those files open too: to notice, and to save what only the open file has.

// confirmations is how often a fault must be seen, with a question to NATS in
// between. Its answer waits for a purge, which moves files, to finish.
const confirmations = 3

// newestBlockWatch has the newest block of each stream, by the stream's name.
type newestBlockWatch struct {
	mu     sync.Mutex
	blocks map[string]*openBlock
}

// CheckFiles returns an error if the newest block of one of the bridge's streams
// has been deleted, replaced or cut short since the last call, other than by
// NATS. Nothing may then be written until [Server.Restart]. Call it several
// times a second.
func (s *Server) CheckFiles() error {
	if runtime.GOOS == "windows" { // there an open file cannot be deleted, not even by NATS
		return nil
	}
	s.newest.mu.Lock()
	defer s.newest.mu.Unlock()
	if s.newest.blocks == nil {
		s.newest.blocks = map[string]*openBlock{}
	}
	return s.checkNewest()
}

func (s *Server) checkNewest() error {
	loaded := s.loadedStreams()
	for name, block := range s.newest.blocks {
		if now, exists := loaded[name]; block.fault == nil && (!exists || !now.Created.Equal(block.created)) {
			block.close()
			delete(s.newest.blocks, name)
		}
	}
	for name, now := range loaded {
		if s.newest.blocks[name] == nil {
			s.newest.blocks[name] = &openBlock{stream: s.files.stream(name), created: now.Created, lastSeq: now.State.LastSeq}
		}
	}
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(s.newest.blocks)) {
		block := s.newest.blocks[name]
		if block.fault == nil {
			block.fault = s.confirmedFault(block, loaded[name].State.LastSeq)
		}
		if block.fault != nil {
			faults = append(faults, fmt.Errorf("the newest block of %s %w", name, block.fault))
		}
	}
	return errors.Join(faults...)
}

func (s *Server) confirmedFault(block *openBlock, lastSeq uint64) (fault error) {
	// A stream that is gone has deleted all its messages.
	state := func() (server.StreamState, bool) {
		now, exists := s.loadedStreams()[block.stream.Name]
		return now.State, exists && now.Created.Equal(block.created)
	}
	for range confirmations {
		if fault = block.check(lastSeq, state); fault == nil {
			return nil
		}
		if _, exists := state(); !exists {
			return nil
		}
	}
	// After a failed write NATS cuts the block itself, and writes no more.
	if (errors.Is(fault, errCut) || errors.Is(fault, errNotGrowing)) && s.Health() != nil {
		return nil
	}
	return fault
}

// loadedStreams returns the bridge's streams in the server, if that is running.
func (s *Server) loadedStreams() map[string]server.StreamDetail {
	running := s.nats.Load()
	if running == nil || !running.Running() {
		return nil
	}
	account, err := running.JszAccount(&server.JSzOptions{Account: server.DEFAULT_GLOBAL_ACCOUNT, Streams: true, Config: true})
	if err != nil {
		return nil
	}
	loaded := map[string]server.StreamDetail{}
	for _, detail := range account.Streams {
		if _, ours := (stream.Names{}).Definition(detail.Name); ours && detail.Config != nil && detail.Config.Storage == server.FileStorage {
			loaded[detail.Name] = detail
		}
	}
	return loaded
}

// stopAndSave stops NATS, and sets aside what would be gone with its open files
// and its cache.
func (s *Server) stopAndSave() {
	s.newest.mu.Lock()
	defer s.newest.mu.Unlock()
	if s.newest.blocks != nil {
		_ = s.checkNewest() // each block keeps its fault
	}
	var rescues []*blockRescue
	for _, block := range s.newest.blocks {
		if block.fault != nil {
			rescues = append(rescues, s.beginRescue(block))
		}
	}
	stop(s.nats.Load())
	for _, r := range rescues {
		r.finish()
	}
	for _, block := range s.newest.blocks {
		block.close()
	}
	clear(s.newest.blocks)
}

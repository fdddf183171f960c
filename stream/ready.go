package stream

import (
	"context"
	"errors"
	"fmt"
)

// Ready returns why an event could not be stored now, or nil. It writes
// nothing, except to find out whether a write that has failed would fail again.
func (s *Store) Ready(ctx context.Context) error {
	if !s.js.Conn().IsConnected() {
		return errors.New("not connected to NATS")
	}
	info, err := s.Info(ctx)
	if err != nil {
		return err
	}
	if info.Cluster != nil && info.Config.Replicas > 1 && info.Cluster.Leader == "" {
		return errors.New("the stream has no leader")
	}
	// The stream is full when it has no room for an event of its average size,
	// or for the one that it has just refused.
	if limit := info.Config.MaxBytes; limit > 0 {
		room := limit - int64(info.State.Bytes)
		if need := max(int64(info.State.Bytes/max(info.State.Msgs, 1)), s.refusedSize.Load()); room <= need {
			return fmt.Errorf("the stream is full: it holds %d of %d bytes", info.State.Bytes, limit)
		}
	}
	if err := s.events.probe(ctx, int(s.refusedSize.Load())); err != nil {
		return fmt.Errorf("the last write failed, and none has succeeded since: %w", err)
	}
	return nil
}

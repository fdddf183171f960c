package storage

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/backup"
	"github.com/bridge/bridge/internal/retention"
	"github.com/bridge/bridge/stream"
)

// provisionWait covers an election on a cluster.
const provisionWait = 20 * time.Second

func (s *Storage) provision(ctx context.Context, config *conf.Config) (store *stream.Store, err error) {
	ctx, cancel := context.WithTimeout(ctx, provisionWait)
	defer cancel()
	provision := stream.Provision
	if s.Server != nil {
		provision = s.Server.Provision
	}
	err = persist(ctx, time.Second, func(ctx context.Context) (err error) {
		if closed, _ := backup.Restoring(ctx, s.js); closed { // Provision meets any error too
			return errRestoring
		}
		store, err = provision(ctx, s.js, config.Stream.Settings())
		return err
	})
	if err == nil && s.Server == nil {
		err = s.protectState(ctx)
	}
	return store, err
}

// protectState fails only if NATS refuses. A stream that has no leader just now
// must not keep the bridge from receiving.
func (s *Storage) protectState(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := stream.ProtectState(ctx, s.js); errors.Is(err, stream.ErrRefused) {
		return err
	}
	return nil
}

// resume finds out whether the store has lost its newest events, and if so makes
// new ones start beyond all offsets that were given out.
func (s *Storage) resume(ctx context.Context) error {
	// A position proves that its offset was given out. One that cannot be read
	// proves nothing, and is reported by its consumer.
	read, _ := consumers.Furthest(ctx, s.js)
	return s.Resume(ctx, read)
}

// Mend creates anew a stream that has been deleted from NATS, and returns its
// name, or "" if it finds none missing.
func (s *Storage) Mend(ctx context.Context, config *conf.Config) (deleted string, err error) {
	for _, name := range []string{stream.Name, stream.QuarantineName} {
		name = s.Names().Stream(name)
		if _, err := s.js.Stream(ctx, name); errors.Is(err, jetstream.ErrStreamNotFound) {
			if retention.Restore.Running(ctx, s.js) { // it deletes each before it puts it back
				return "", nil
			}
			if _, err = s.provision(ctx, config); errors.Is(err, errRestoring) {
				return "", nil
			}
			if err == nil {
				err = s.resume(ctx)
			}
			return name, err
		}
	}
	return "", nil
}

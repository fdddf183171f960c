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

const (
	// provisionWait covers an election on a cluster.
	provisionWait = 20 * time.Second
	// offsetGap is far more than a running consumer has read and not yet recorded.
	offsetGap = 1_000_000
)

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
		settings := config.Stream.Settings()
		if settings.FirstOffset, err = s.firstOffset(ctx); err == nil {
			store, err = provision(ctx, s.js, settings)
		}
		return err
	})
	return store, err
}

// firstOffset returns where a missing event stream must start, or 0 for the
// default. Consumers that outlived the old one would skip offsets they have read.
func (s *Storage) firstOffset(ctx context.Context) (uint64, error) {
	if _, err := s.js.Stream(ctx, stream.Name); !errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, err
	}
	read, err := consumers.Furthest(ctx, s.js)
	if read == 0 {
		return 0, err
	}
	return read + offsetGap, err
}

// Mend creates anew a stream that has been deleted from NATS, and returns its
// name, or "" if it finds none missing.
func (s *Storage) Mend(ctx context.Context, config *conf.Config) (deleted string, err error) {
	for _, name := range []string{stream.Name, stream.QuarantineName} {
		if _, err := s.js.Stream(ctx, name); errors.Is(err, jetstream.ErrStreamNotFound) {
			if retention.Restore.Running(ctx, s.js.Conn()) { // it deletes each before it puts it back
				return "", nil
			}
			if _, err = s.provision(ctx, config); errors.Is(err, errRestoring) {
				return "", nil
			}
			return name, err
		}
	}
	return "", nil
}

package storage

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/backup"
	"github.com/bridge/bridge/stream/embedded"
)

// Restore puts a backup into the store of a config, which must be empty.
// progress is told of the messages as they go in.
func Restore(ctx context.Context, config *conf.Config, file *backup.File, progress backup.Progress) error {
	// Syncing once, and not after each message, makes it many times faster.
	s, err := reach(ctx, config, embedded.Options{Bulk: true, Log: zerolog.Nop()})
	if err != nil {
		return err
	}
	defer s.Close()
	target := backup.Target{JetStream: s.js, Settings: config.Stream.Settings(), Progress: progress}
	if s.Server != nil {
		target.Sync = s.Server.Sync
	}
	if _, external := config.NATS.External(); !external {
		target.Fit = func(size int64) error {
			disk, err := measureDisk(config.DataDir, int64(config.Stream.MinFreeDisk))
			if err == nil {
				err = disk.Fit(size)
			}
			if err != nil {
				return fmt.Errorf("the backup needs %s: %w", sized(size), err)
			}
			return nil
		}
	}
	return file.Restore(ctx, target)
}

// explain replaces the error of a store that a restore has closed.
func explain(ctx context.Context, js jetstream.JetStream, err error) error {
	if err != nil {
		if closed, _ := backup.Restoring(ctx, js); closed {
			return errRestoring
		}
	}
	return err
}

var errRestoring = errors.New("a restore into this store has not finished; wait for it, or if it was cut short run `bridge restore` again")

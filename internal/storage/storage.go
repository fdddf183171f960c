// Package storage opens the store that a config describes, for `serve` or for
// a command, starting the embedded server where that is needed.
package storage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/stream/embedded"
)

const (
	// serveLockWait lets a command that has the store finish.
	serveLockWait = 5 * time.Second
	// commandWait lets another command finish, or a large store start up.
	commandWait = 30 * time.Second
	commandPoll = 25 * time.Millisecond
	// provisionWait covers an election on a cluster.
	provisionWait = 20 * time.Second
)

// Storage is an open store and, if this process runs it, its server.
type Storage struct {
	*stream.Store
	// Server is nil if another process runs NATS.
	Server *embedded.Server
}

// ForServe opens the store for a bridge that receives, and sets up its streams.
func ForServe(ctx context.Context, config *conf.Config, log zerolog.Logger) (*Storage, error) {
	s, js, err := connect(ctx, config, embedded.Options{Listen: config.NATS.Listen, LockWait: serveLockWait, Log: log})
	if err != nil {
		return nil, err
	}
	js.Conn().SetDisconnectErrHandler(func(conn *nats.Conn, err error) {
		if !conn.IsClosed() {
			log.Error().Err(err).Msg("lost the connection to NATS")
		}
	})
	js.Conn().SetReconnectHandler(func(*nats.Conn) { log.Info().Msg("connected to NATS again") })
	return s.finish(js, s.provision(ctx, js, config))
}

// ForCommand opens the store whether or not a bridge is serving it. If none is,
// the result has a Server, and no bridge can start until it is closed.
func ForCommand(ctx context.Context, config *conf.Config) (*Storage, error) {
	for deadline := time.Now().Add(commandWait); ; time.Sleep(commandPoll) {
		s, js, err := connect(ctx, config, embedded.Options{Log: zerolog.Nop()})
		if err == nil {
			if s.Store, err = stream.Open(ctx, js); errors.Is(err, stream.ErrNoStream) {
				err = s.provision(ctx, js, config)
			}
			return s.finish(js, err)
		}
		if !errors.Is(err, embedded.ErrLocked) {
			return nil, err
		}
		store, dialErr := stream.DialDir(ctx, config.DataDir)
		if dialErr == nil {
			return &Storage{Store: store}, nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return nil, fmt.Errorf("%w and does not answer: %w", err, dialErr)
		}
	}
}

// connect reaches the external server, or starts the embedded one.
func connect(ctx context.Context, config *conf.Config, opts embedded.Options) (*Storage, jetstream.JetStream, error) {
	s := &Storage{}
	if server, external := config.NATS.External(); external {
		js, err := server.Connect()
		return s, js, err
	}
	opts.Dir = config.DataDir
	var err error
	if s.Server, err = embedded.Start(ctx, opts); err != nil {
		return nil, nil, err
	}
	js, err := s.Server.Connect()
	if err != nil {
		s.Server.Close()
	}
	return s, js, err
}

func (s *Storage) provision(ctx context.Context, js jetstream.JetStream, config *conf.Config) (err error) {
	ctx, cancel := context.WithTimeout(ctx, provisionWait)
	defer cancel()
	s.Store, err = stream.Provision(ctx, js, config.Stream.Settings())
	return err
}

// finish returns s, or after an error releases what it holds.
func (s *Storage) finish(js jetstream.JetStream, err error) (*Storage, error) {
	if err != nil {
		s.close(js)
		return nil, err
	}
	return s, nil
}

// Close disconnects, and stops the server if this process runs it.
func (s *Storage) Close() { s.close(s.JetStream()) }

func (s *Storage) close(js jetstream.JetStream) {
	js.Conn().Close()
	if s.Server != nil {
		s.Server.Close()
	}
}

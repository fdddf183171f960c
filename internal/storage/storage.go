// Package storage opens the store that a config describes, for `serve` or for
// a command. It starts the embedded server where that is needed, and keeps
// that from filling its disk.
package storage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/filestore"
	"github.com/bridge/bridge/internal/remoteguard"
	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/stream/embedded"
)

const (
	// serveLockWait lets a command that has the store finish.
	serveLockWait = 5 * time.Second
	// commandWait lets another command finish, or a large store start up.
	commandWait = 30 * time.Second
	commandPoll = 25 * time.Millisecond
)

// Storage is an open store and, if this process runs it, its server.
type Storage struct {
	*stream.Store
	// Server is nil if another process runs NATS.
	Server *embedded.Server

	js jetstream.JetStream

	// These are for a process that runs the embedded server.
	reserve      *reserve
	guard        *guard
	wedged       atomic.Pointer[error]
	stopWatching func()
}

// ForServe opens the store for a bridge that receives, and sets up its streams.
func ForServe(ctx context.Context, config *conf.Config, log zerolog.Logger) (*Storage, error) {
	s, err := connect(ctx, config, embedded.Options{Listen: config.NATS.Listen, LockWait: serveLockWait, Log: log})
	if err != nil {
		return nil, err
	}
	s.js.Conn().SetDisconnectErrHandler(func(conn *nats.Conn, err error) {
		if !conn.IsClosed() {
			log.Error().Err(err).Msg("lost the connection to NATS")
		}
	})
	s.js.Conn().SetReconnectHandler(func(*nats.Conn) { log.Info().Msg("connected to NATS again") })
	if s.Store, err = s.provision(ctx, config); err == nil && s.Server != nil {
		err = s.protect(config, log)
	}
	if err == nil {
		s.useFolders(config)
		err = persist(ctx, 4*time.Second, s.resume)
	}
	return s.finish(ctx, err)
}

// ForCommand opens the store whether or not a bridge is serving it. If none is,
// the result has a Server, and no bridge can start until it is closed.
func ForCommand(ctx context.Context, config *conf.Config) (*Storage, error) {
	s, err := reach(ctx, config, embedded.Options{})
	if err != nil {
		return nil, err
	}
	if s.Store, err = stream.Open(ctx, s.js); errors.Is(err, stream.ErrNoStream) {
		s.Store, err = s.provision(ctx, config)
	}
	if err == nil && s.Server != nil {
		s.useFolders(config)
		err = s.protect(config, zerolog.Nop()) // a refusal is the command's own error
	}
	return s.finish(ctx, err)
}

// useFolders tells the store where its streams are, if this process runs the server.
func (s *Storage) useFolders(config *conf.Config) {
	if s.Server != nil {
		s.UseFolders(filestore.StreamsDir(datadir.Dir(config.DataDir).Store()))
	}
}

// reach is connect for a command, or if a bridge has the data folder, a connection
// to that. Errors such as a file that was set aside go to standard error.
func reach(ctx context.Context, config *conf.Config, opts embedded.Options) (*Storage, error) {
	lines := zerolog.ConsoleWriter{Out: os.Stderr, NoColor: true, PartsExclude: []string{zerolog.TimestampFieldName}}
	opts.Log = zerolog.New(lines).Level(zerolog.ErrorLevel)
	for deadline := time.Now().Add(commandWait); ; time.Sleep(commandPoll) {
		s, err := connect(ctx, config, opts)
		if !errors.Is(err, embedded.ErrLocked) {
			return s, err
		}
		js, dialErr := dialServing(datadir.Dir(config.DataDir))
		if dialErr == nil {
			return &Storage{js: js}, nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return nil, fmt.Errorf("%w and does not answer: %w", err, dialErr)
		}
	}
}

// dialServing is [stream.DialDir] for a store that need not be fit to open.
func dialServing(dir datadir.Dir) (jetstream.JetStream, error) {
	options, err := dir.ClientOptions()
	if err != nil {
		return nil, err
	}
	return stream.Server{Options: options}.Connect()
}

// connect reaches the external server, or starts the embedded one.
func connect(ctx context.Context, config *conf.Config, opts embedded.Options) (*Storage, error) {
	if server, external := config.NATS.External(); external {
		js, err := server.Connect()
		return &Storage{js: js}, err
	}
	opts.Dir, opts.Keys = config.DataDir, config.EncryptionKeys
	if !opts.Bulk { // a restore has checked that it fits
		opts.NamePrefix = remoteguard.ServerPrefix
	}
	server, err := embedded.Start(ctx, opts)
	if err != nil {
		return nil, err
	}
	js, err := server.Connect()
	if err != nil {
		server.Close()
	}
	return &Storage{Server: server, js: js}, err
}

// Keys returns the config's encryption keys, or an error unless they are what
// its store needs. The store may be in use.
func Keys(config *conf.Config) ([]string, error) {
	keys, err := config.EncryptionKeys()
	if _, external := config.NATS.External(); err == nil && !external {
		err = embedded.CheckKeys(config.DataDir, keys)
	}
	return keys, err
}

// finish returns s, or after an error releases what it holds.
func (s *Storage) finish(ctx context.Context, err error) (*Storage, error) {
	if err != nil {
		defer s.Close()
		return nil, explain(ctx, s.js, err)
	}
	return s, nil
}

// Close disconnects, and stops the server if this process runs it.
func (s *Storage) Close() {
	if s.stopWatching != nil {
		s.stopWatching()
	}
	if s.Store != nil {
		s.Store.Close()
	}
	s.js.Conn().Close()
	if s.Server != nil {
		s.Server.Close()
	}
}

// Package embedded runs a NATS server inside the process, set up so that an
// acknowledgement means that the message is synced to disk.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/stream"
)

const (
	// MaxPayload is just under the largest record of the NATS file store.
	MaxPayload = 32<<20 - 4<<10
	// unlimited replaces the server's own limit of three quarters of the free
	// disk, which would refuse consumers' state along with new events.
	unlimited = 1 << 60
)

// ErrLocked means that another process has the data folder open.
var ErrLocked = errors.New("another bridge process is using it")

// Options configure a [Server].
type Options struct {
	// Dir is the data folder. It is created if it is missing.
	Dir string
	// Listen is the host and port for other processes; port 0 picks a free one.
	// If it is empty, only [Server.Connect] reaches the server.
	Listen string
	// LockWait is how long to wait for another process to leave Dir.
	LockWait time.Duration
	// Log gets the server's warnings and errors.
	Log zerolog.Logger
}

// Server is a running NATS server that holds the lock on its data folder.
type Server struct {
	nats  *server.Server
	dir   datadir.Dir
	lock  *flock.Flock
	token string
}

// Start locks the data folder, recovers the store and returns once it serves.
func Start(ctx context.Context, opts Options) (*Server, error) {
	s := &Server{dir: datadir.Dir(opts.Dir)}
	if err := s.dir.Create(); err != nil {
		return nil, err
	}
	if err := s.acquire(ctx, opts.LockWait); err != nil {
		return nil, fmt.Errorf("data folder %s: %w", opts.Dir, err)
	}
	if err := s.start(opts); err != nil {
		s.Close()
		return nil, fmt.Errorf("start embedded NATS: %w", err)
	}
	return s, nil
}

func (s *Server) acquire(ctx context.Context, wait time.Duration) error {
	s.lock = flock.New(s.dir.LockFile())
	if locked, err := s.lock.TryLock(); locked || err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	_, err := s.lock.TryLockContext(ctx, 10*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		return ErrLocked
	}
	return err
}

func (s *Server) start(opts Options) (err error) {
	s.dir.ClearAddress() // a crash leaves one behind
	if s.token, err = s.dir.EnsureCredential(datadir.NATSToken); err != nil {
		return err
	}
	config, err := s.config(opts)
	if err != nil {
		return err
	}
	if s.nats, err = server.NewServer(config); err != nil {
		return err
	}
	log := &logger{log: opts.Log}
	s.nats.SetLogger(log, false, false)
	s.nats.Start()
	if err := log.failure(); err != nil {
		return err
	}
	if !s.nats.ReadyForConnections(time.Minute) {
		return errors.New("it did not become ready")
	}
	// A killed process may have written messages that it never synced, and a
	// duplicate of one would be acknowledged without a sync.
	if err := syncTree(s.dir.Store()); err != nil {
		return fmt.Errorf("sync the store: %w", err)
	}
	if config.DontListen {
		return nil
	}
	return s.dir.SetAddress(dialable(s.nats.Addr().(*net.TCPAddr)))
}

func (s *Server) config(opts Options) (*server.Options, error) {
	config := &server.Options{
		ServerName:         "bridge",
		DontListen:         opts.Listen == "",
		Authorization:      s.token,
		NoSigs:             true,
		MaxPayload:         MaxPayload,
		MaxPending:         8 * MaxPayload,
		JetStream:          true,
		JetStreamMaxStore:  unlimited,
		JetStreamMaxMemory: unlimited,
		StoreDir:           string(s.dir),
		SyncAlways:         true,
	}
	if config.DontListen {
		return config, nil
	}
	host, port, err := net.SplitHostPort(opts.Listen)
	if err != nil {
		return nil, err
	}
	if config.Port, err = strconv.Atoi(port); err != nil {
		return nil, fmt.Errorf("port of %s: %w", opts.Listen, err)
	}
	if config.Port == 0 {
		config.Port = server.RANDOM_PORT
	}
	config.Host = host
	return config, nil
}

// dialable returns an address at which this machine reaches a listener.
func dialable(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", strconv.Itoa(address.Port))
	}
	return address.String()
}

// Connect opens an in-process connection. Close it before the server.
func (s *Server) Connect(options ...nats.Option) (jetstream.JetStream, error) {
	return stream.Server{Options: append(options, nats.InProcessServer(s.nats), nats.Token(s.token))}.Connect()
}

// Health returns an error if the server can no longer write, as after a full
// disk. Only a restart clears that.
func (s *Server) Health() error {
	if status := s.nats.Healthz(&server.HealthzOptions{}); status.Error != "" {
		return errors.New(status.Error)
	}
	return nil
}

// Close flushes and stops the server, and unlocks the data folder.
func (s *Server) Close() {
	if !s.lock.Locked() {
		return
	}
	s.dir.ClearAddress()
	if s.nats != nil {
		s.nats.Shutdown()
		s.nats.WaitForShutdown()
	}
	_ = s.lock.Close()
}

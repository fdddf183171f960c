// Package embedded runs a NATS server inside the process, set up so that an
// acknowledgement means that the message is synced to disk.
package embedded

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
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
	// NamePrefix starts the server's name, which clients see. It is "bridge-" by default.
	NamePrefix string
	// LockWait is how long to wait for another process to leave Dir.
	LockWait time.Duration
	// Keys, if set, is asked for the store's keys once the folder is locked. The
	// first encrypts it; the others only open it, and the first then replaces
	// them. A store is encrypted from its start or never.
	Keys func() ([]string, error)
	// Bulk gives up the promise for speed: nothing is on disk before [Server.Sync].
	Bulk bool
	// Log gets the server's warnings and errors, and an error for each file that
	// was mended or set aside.
	Log zerolog.Logger
}

// Server is a running NATS server that holds the lock on its data folder.
type Server struct {
	nats    atomic.Pointer[server.Server] // a restart replaces it
	opts    Options
	name    string // outlasts a restart, so that a new name means a new process
	dir     datadir.Dir
	lock    *flock.Flock
	token   string
	files   storeFiles
	staging staging
	newest  newestBlockWatch
}

// Start locks the data folder, mends and recovers the store, and returns once it
// serves. It fails if it cannot load every stream of the bridge that is there.
func Start(ctx context.Context, opts Options) (*Server, error) {
	s := &Server{opts: opts, name: cmp.Or(opts.NamePrefix, "bridge-") + rand.Text()[:8], dir: datadir.Dir(opts.Dir)}
	if err := s.dir.Create(); err != nil {
		return nil, err
	}
	if err := s.open(ctx); err != nil {
		s.Close()
		if errors.Is(err, fs.ErrPermission) {
			err = fmt.Errorf("%w; run this as the folder's owner, who must own all that is in it", err)
		}
		return nil, fmt.Errorf("data folder %s: %w", opts.Dir, err)
	}
	if err := s.start(); err != nil {
		s.Close()
		return nil, fmt.Errorf("start embedded NATS: %w", err)
	}
	return s, nil
}

func (s *Server) open(ctx context.Context) (err error) {
	if err := s.acquire(ctx, s.opts.LockWait); err != nil {
		return err
	}
	defer s.dir.HandOver()
	s.dir.ClearAddress() // a crash leaves one behind
	s.staging = newStaging(s.dir)
	// NATS leaves out a stream that it cannot read, and replaces such a key file.
	if err := eachFile(s.dir.Store(), func(*os.File) error { return nil }); err != nil {
		return err
	}
	if s.token, err = s.dir.EnsureCredential(datadir.NATSToken); err != nil {
		return err
	}
	var keys []string
	if s.opts.Keys != nil {
		if keys, err = s.opts.Keys(); err != nil {
			return err
		}
	}
	s.files = storeFiles{dir: s.dir, log: s.opts.Log}
	s.files.storeKey, err = storeKey(s.dir, keys)
	return err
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

func (s *Server) start() error {
	config, err := s.config()
	if err != nil {
		return err
	}
	defer s.dir.HandOver()
	sampled, err := s.mendFiles()
	if err != nil {
		return err
	}
	logins := newLogins(s.token)
	config.CustomClientAuthentication = logins
	running, err := server.NewServer(config)
	if err != nil {
		return err
	}
	log := &logger{log: s.opts.Log, files: s.files, sampled: sampled}
	running.SetLogger(log, false, false)
	running.Start()
	if err = log.failure(); err == nil {
		err = s.files.confirmLoaded(running, log)
	}
	if err == nil {
		err = s.announce(running)
	}
	logins.release(err == nil)
	if err != nil {
		stop(running)
		return err
	}
	s.nats.Store(running)
	return nil
}

// announce tells other processes of a server once it is fit to answer them.
func (s *Server) announce(running *server.Server) error {
	if !running.ReadyForConnections(time.Minute) {
		return errors.New("it did not become ready")
	}
	// A killed process may have written messages that it never synced, and a
	// duplicate of one would be acknowledged without a sync.
	if err := s.Sync(); err != nil {
		return err
	}
	s.staging.attach()
	if s.opts.Listen == "" {
		return nil
	}
	address := running.Addr().(*net.TCPAddr)
	host, _, _ := net.SplitHostPort(s.opts.Listen)                     // config has checked it
	s.opts.Listen = net.JoinHostPort(host, strconv.Itoa(address.Port)) // a restart keeps the port
	return s.dir.SetAddress(dialable(address))
}

func stop(running *server.Server) {
	if running != nil {
		running.Shutdown()
		running.WaitForShutdown()
	}
}

func (s *Server) config() (*server.Options, error) {
	config := &server.Options{
		ServerName:         s.name,
		DontListen:         s.opts.Listen == "",
		NoSigs:             true,
		MaxPayload:         MaxPayload,
		MaxPending:         8 * MaxPayload,
		JetStream:          true,
		JetStreamMaxStore:  unlimited,
		JetStreamMaxMemory: unlimited,
		StoreDir:           string(s.dir),
		SyncAlways:         !s.opts.Bulk,
		JetStreamKey:       s.files.storeKey,
		JetStreamCipher:    cipherOf(s.files.storeKey),
	}
	if config.DontListen {
		return config, nil
	}
	host, port, err := net.SplitHostPort(s.opts.Listen)
	if err != nil {
		return nil, err
	}
	if config.Port, err = strconv.Atoi(port); err != nil {
		return nil, fmt.Errorf("port of %s: %w", s.opts.Listen, err)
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

// Connect opens an in-process connection, which outlives [Server.Restart].
// Close it before the server.
func (s *Server) Connect(options ...nats.Option) (jetstream.JetStream, error) {
	return stream.Server{Options: append(options, nats.InProcessServer(pipes{s}), nats.Token(s.token))}.Connect()
}

// pipes connects to whichever server is running.
type pipes struct{ *Server }

func (p pipes) InProcessConn() (net.Conn, error) { return p.nats.Load().InProcessConn() }

// Sync flushes the whole store to disk.
func (s *Server) Sync() error {
	if err := errors.Join(eachFile(s.dir.Store(), (*os.File).Sync), datadir.SyncFolder(string(s.dir))); err != nil {
		return fmt.Errorf("sync the store: %w", err)
	}
	return nil
}

// Health returns an error if the server can no longer write, as after a full
// disk. Only [Server.Restart] clears that.
func (s *Server) Health() error {
	running := s.nats.Load()
	if !running.Running() {
		return errors.New("it is not running")
	}
	return writeFault(running.Healthz(&server.HealthzOptions{Details: true}).Errors)
}

// writeFault returns the first problem that stops writes. NATS also lists each
// folder that is no stream, as while one is deleted, and its listeners if it
// could not check them within a millisecond, as on a busy machine.
func writeFault(problems []server.HealthzError) error {
	for _, problem := range problems {
		if problem.Type != server.HealthzErrorConn && !strings.HasSuffix(problem.Error, "could not be recovered") {
			return errors.New(problem.Error)
		}
	}
	return nil
}

// Restart stops the server and recovers the store anew, keeping the lock and
// the address. It first sets aside what it can read of a block that
// [Server.CheckFiles] has found gone. After an error it may be called again, but never during Close.
func (s *Server) Restart() error {
	s.stopAndSave()
	return s.start()
}

// Close flushes and stops the server, and unlocks the data folder.
func (s *Server) Close() {
	if !s.lock.Locked() {
		return
	}
	s.dir.ClearAddress()
	running := s.nats.Load()
	clean := running != nil && running.Running()
	s.stopAndSave()
	s.staging.close()
	if clean {
		s.files.addSpares()
		s.files.recordCleanStop()
	}
	s.dir.HandOver()
	_ = s.lock.Close()
}

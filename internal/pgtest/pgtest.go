// Package pgtest runs a private, real Postgres server for tests, benchmarks and
// the fault suite. It listens on loopback and keeps its data in a temporary folder.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// startTimeout is generous because a loaded machine may have a log to replay.
const startTimeout = time.Minute

// Server is one Postgres instance. [Server.URL] and [Server.NewDatabase] are
// safe for concurrent use; the methods that stop and start it are not.
type Server struct {
	bin       string
	dir       string
	port      int
	settings  []string
	attr      *syscall.SysProcAttr
	databases atomic.Int64

	process *os.Process
	exited  chan struct{}
}

// Start creates a server and returns once it accepts connections. Settings have
// the form "fsync=off"; without any, commits are synced as in production.
// If Postgres is not installed the error is [ErrMissing].
func Start(settings ...string) (*Server, error) {
	bin, err := findBinaries()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "pgtest")
	if err != nil {
		return nil, fmt.Errorf("start postgres: %w", err)
	}
	s := &Server{bin: bin, dir: dir, settings: settings}
	if err := s.create(); err != nil {
		return nil, errors.Join(fmt.Errorf("start postgres: %w", err), s.Close())
	}
	return s, nil
}

func (s *Server) create() (err error) {
	if s.attr, err = processAttr(s.dir); err != nil {
		return err
	}
	initdb := s.command("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w: %s", err, output)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.port = listener.Addr().(*net.TCPAddr).Port
	if err := listener.Close(); err != nil {
		return err
	}
	return s.Restart()
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, name), append([]string{"-D", filepath.Join(s.dir, "data")}, args...)...)
	cmd.Dir, cmd.SysProcAttr = s.dir, s.attr
	return cmd
}

// URL returns the connection string of the default database.
func (s *Server) URL() string { return s.url("postgres") }

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://postgres@127.0.0.1:%d/%s?sslmode=disable", s.port, database)
}

// NewDatabase creates an empty database and returns its connection string.
func (s *Server) NewDatabase(ctx context.Context) (string, error) {
	name := fmt.Sprintf("test%d", s.databases.Add(1))
	if err := s.exec(ctx, "CREATE DATABASE "+name); err != nil {
		return "", fmt.Errorf("create database: %w", err)
	}
	return s.url(name), nil
}

func (s *Server) exec(ctx context.Context, sql string) error {
	conn, err := pgx.Connect(ctx, s.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// Stop shuts the server down cleanly, ending open transactions. The data stays.
func (s *Server) Stop() { s.signal(syscall.SIGINT) }

// Crash ends the server with no checkpoint, so that the next start recovers
// from the write-ahead log.
func (s *Server) Crash() { s.signal(syscall.SIGQUIT) }

func (s *Server) signal(signal os.Signal) {
	if s.process == nil {
		return
	}
	if s.process.Signal(signal) != nil {
		_ = s.process.Kill() // It has ended already, or this is Windows.
	}
	<-s.exited
	s.process = nil
}

// Restart stops the server if it runs, and starts it on the same port and data.
func (s *Server) Restart() error {
	s.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for {
		// The server exits at once while some client socket borrows its port.
		if !s.running() {
			if err := s.launch(); err != nil {
				return err
			}
		}
		err := s.exec(ctx, "SELECT 1")
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			log, _ := os.ReadFile(s.logPath())
			return fmt.Errorf("postgres is not ready: %w\n%s", err, log)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (s *Server) running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.process != nil
	}
}

func (s *Server) launch() error {
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.command("postgres", "-h", "127.0.0.1", "-p", strconv.Itoa(s.port), "-k", "")
	for _, setting := range s.settings {
		cmd.Args = append(cmd.Args, "-c", setting)
	}
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // The log says why it ended.
		close(exited)
	}()
	return nil
}

func (s *Server) logPath() string { return filepath.Join(s.dir, "log") }

// Close ends the server and deletes its data.
func (s *Server) Close() error {
	s.Crash()
	return os.RemoveAll(s.dir)
}

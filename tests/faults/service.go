//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/bridge/bridge/tests/faults/history"
	"github.com/bridge/bridge/tests/rig"
)

// restartWait is the supervisor's pause before it starts a program again.
const restartWait = 250 * time.Millisecond

// service is a program under a supervisor, which starts it again whenever it
// ends unless a fault holds it down. Each run has a name and a log of its own.
type service struct {
	name    string
	logDir  string
	command func() *exec.Cmd
	// prepare, if set, runs before each start.
	prepare func() error
	// config is the text of its config file, if it is a client of NATS.
	config string
	// links carry its traffic to NATS. store is its folder "jetstream", if it has
	// one, and disk holds that.
	links []*rig.Link
	store string
	disk  *rig.Disk

	mu      sync.Mutex
	holds   int
	runs    []history.Run
	pids    map[string]string // the names of its runs, by process id
	process *os.Process       // nil while it is down
	running sync.WaitGroup
	crashes []error
}

// start runs the program unless it is running or held down.
func (s *service) start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil || s.holds > 0 {
		return
	}
	cmd, name := s.command(), fmt.Sprintf("%s.%d", s.name, len(s.runs)+1)
	cmd.Env = append(os.Environ(), "PROCESS="+name)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	logFile, err := os.Create(filepath.Join(s.logDir, name+".log"))
	if err == nil && s.prepare != nil {
		err = s.prepare()
	}
	began := time.Now()
	if err == nil {
		cmd.Stdout, cmd.Stderr = logFile, logFile
		err = cmd.Start()
	}
	if err != nil {
		s.crashes = append(s.crashes, fmt.Errorf("start %s: %w", name, err))
		return
	}
	if s.pids == nil {
		s.pids = map[string]string{}
	}
	s.process, s.pids[strconv.Itoa(cmd.Process.Pid)] = cmd.Process, name
	s.runs = append(s.runs, history.Run{Process: name, Service: s.name, From: began})
	s.running.Go(func() {
		_ = cmd.Wait() // the log says why
		s.recordExit(logFile)
		time.AfterFunc(restartWait, s.start)
	})
}

// recordExit records the end of a run, and any panic in its log.
func (s *service) recordExit(logFile *os.File) {
	defer logFile.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	run := &s.runs[len(s.runs)-1]
	run.To, s.process = time.Now(), nil
	_, _ = logFile.Seek(0, 0)
	for lines := bufio.NewScanner(logFile); lines.Scan(); {
		if line := lines.Text(); strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			s.crashes = append(s.crashes, fmt.Errorf("%s crashed: %s", run.Process, line))
		}
	}
}

// freeze stops the current run for a time.
func (s *service) freeze(length time.Duration) {
	s.mu.Lock()
	process := s.process
	s.mu.Unlock()
	if process == nil {
		return
	}
	_ = process.Signal(syscall.SIGSTOP)
	time.Sleep(length)
	_ = process.Signal(syscall.SIGCONT)
}

// runOf returns the name of the run that a consumer's holder, given as host:pid,
// stands for, or "" if it is not of this service.
func (s *service) runOf(holder string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pids[holder[strings.LastIndex(holder, ":")+1:]]
}

// kill sends the services SIGKILL, and keeps them down until the returned
// function is called.
func kill(services ...*service) (revive func()) { return stop(os.Kill, services...) }

// stop is [kill] with any signal.
func stop(signal os.Signal, services ...*service) (revive func()) {
	for _, s := range services {
		s.mu.Lock()
		if s.holds++; s.process != nil {
			_ = s.process.Signal(signal)
		}
		s.mu.Unlock()
	}
	return func() {
		for _, s := range services {
			s.mu.Lock()
			s.holds--
			s.mu.Unlock()
			s.start()
		}
	}
}

// awaitExit returns once a service that is held down has no process.
func (s *service) awaitExit(ctx context.Context) error {
	return rig.Until(ctx, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.process != nil {
			return fmt.Errorf("%s does not stop", s.name)
		}
		return nil
	})
}

// end kills the services for good, and waits until their runs are recorded.
func end(services []*service) {
	kill(services...)
	for _, s := range services {
		s.running.Wait()
	}
}

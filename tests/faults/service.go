//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
	// links carry its traffic to NATS. disk holds its store, if it has one.
	links []*rig.Link
	disk  *rig.Disk

	mu      sync.Mutex
	holds   int
	runs    int
	process *os.Process // nil while it is down
	running sync.WaitGroup
	lapses  []history.Lapse
	crashes []error
}

func (s *service) runName() string { return fmt.Sprintf("%s.%d", s.name, s.runs) }

// start runs the program unless it is running or held down.
func (s *service) start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil || s.holds > 0 {
		return
	}
	s.runs++
	cmd, name := s.command(), s.runName()
	cmd.Env = append(os.Environ(), "PROCESS="+name)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	logFile, err := os.Create(filepath.Join(s.logDir, name+".log"))
	if err == nil {
		cmd.Stdout, cmd.Stderr = logFile, logFile
		err = cmd.Start()
	}
	if err != nil {
		s.crashes = append(s.crashes, fmt.Errorf("start %s: %w", name, err))
		return
	}
	s.process = cmd.Process
	s.running.Go(func() {
		_ = cmd.Wait() // the log says why
		s.bury(logFile)
		time.AfterFunc(restartWait, s.start)
	})
}

// bury records the end of a run, and what its log says of panics and lost leases.
func (s *service) bury(logFile *os.File) {
	defer logFile.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lapse(time.Now(), time.Now())
	_, _ = logFile.Seek(0, 0)
	for lines := bufio.NewScanner(logFile); lines.Scan(); {
		var entry struct{ Time time.Time }
		switch line := lines.Text(); {
		case strings.HasPrefix(line, "panic: "), strings.HasPrefix(line, "fatal error: "):
			s.crashes = append(s.crashes, fmt.Errorf("%s crashed: %s", s.runName(), line))
		case strings.Contains(line, "lease ran out") && json.Unmarshal([]byte(line), &entry) == nil:
			s.lapse(entry.Time, entry.Time)
		}
	}
	s.process = nil
}

func (s *service) lapse(from, to time.Time) {
	s.lapses = append(s.lapses, history.Lapse{Process: s.runName(), From: from, To: to})
}

// signal sends a signal to the current run, if there is one.
func (s *service) signal(signal os.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		_ = s.process.Signal(signal)
	}
}

// freeze stops the current run for a time.
func (s *service) freeze(length time.Duration) {
	s.mu.Lock()
	process := s.process
	if process == nil {
		s.mu.Unlock()
		return
	}
	s.lapse(time.Now(), time.Now().Add(length))
	s.mu.Unlock()
	_ = process.Signal(syscall.SIGSTOP)
	time.Sleep(length)
	_ = process.Signal(syscall.SIGCONT)
}

// is reports whether a consumer's holder, given as host:pid, is the current run.
func (s *service) is(holder string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process != nil && strings.HasSuffix(holder, fmt.Sprint(":", s.process.Pid))
}

// kill sends the services SIGKILL, and keeps them down until the returned
// function is called.
func kill(services ...*service) (revive func()) {
	for _, s := range services {
		s.mu.Lock()
		if s.holds++; s.process != nil {
			_ = s.process.Kill()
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

// end kills the services for good, and waits until their runs are recorded.
func end(services []*service) {
	kill(services...)
	for _, s := range services {
		s.running.Wait()
	}
}

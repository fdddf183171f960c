// Package rig runs real processes for the black-box tests, the benchmarks and
// the fault suite: the built bridge, and NATS servers.
package rig

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Packages that Build takes.
const (
	BridgePackage = "github.com/bridge/bridge/cmd/bridge"
	NATSPackage   = "github.com/nats-io/nats-server/v2"
)

// Patience bounds every wait on a condition. It is long enough for a loaded machine.
const Patience = time.Minute

// Build compiles a main package into dir and returns the program's path.
// The flags are for `go build`.
func Build(dir, pkg string, flags ...string) (string, error) {
	program := filepath.Join(dir, path.Base(strings.TrimSuffix(pkg, "/v2")))
	args := append([]string{"build", "-ldflags=-s -w", "-o", program}, flags...)
	if output, err := exec.Command("go", append(args, pkg)...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return program, nil
}

// SourceFile returns the path of a file of this module, given from its root.
func SourceFile(name string) (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Join(filepath.Dir(strings.TrimSpace(string(goMod))), name), err
}

// FreeAddress returns a loopback address that nothing listens on. Its port is
// below those that the system hands out, so a restart finds it free again.
func FreeAddress() string {
	listener := listenOnFreePort()
	defer listener.Close()
	return listener.Addr().String()
}

func listenOnFreePort() net.Listener {
	ports.Lock()
	defer ports.Unlock()
	for {
		ports.last++
		address := fmt.Sprintf("127.0.0.1:%d", 10000+(os.Getpid()*211+ports.last)%22000)
		if listener, err := net.Listen("tcp", address); err == nil {
			return listener
		}
	}
}

var ports struct {
	sync.Mutex
	last int
}

// Until polls a condition until it returns nil, and gives its last error after Patience.
func Until(ctx context.Context, condition func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for {
		err := condition()
		if err == nil || errors.Is(err, errExited) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(5 * time.Millisecond):
		}
	}
}

var errExited = errors.New("the process has exited")

// Process is a running program whose output is kept.
type Process struct {
	cmd    *exec.Cmd
	output lockedBuffer
	done   chan struct{}
	err    error
}

// Start runs cmd.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.output, &p.output, time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// ID returns the process id.
func (p *Process) ID() int { return p.cmd.Process.Pid }

// Output returns all that the process has printed, on both outputs.
func (p *Process) Output() string { return p.output.String() }

// WaitLine returns the first whole line of output that contains text.
func (p *Process) WaitLine(ctx context.Context, text string) (found string, err error) {
	err = Until(ctx, func() error {
		exited := p.Exited()
		for line := range strings.Lines(p.Output()) {
			if strings.Contains(line, text) && strings.HasSuffix(line, "\n") {
				found = line
				return nil
			}
		}
		if exited {
			return fmt.Errorf("%w:\n%s", errExited, p.Output())
		}
		return fmt.Errorf("no line with %q in:\n%s", text, p.Output())
	})
	return found, err
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Wait waits for the end, which is an error unless the exit status is 0.
func (p *Process) Wait() error {
	select {
	case <-p.done:
		return p.err
	case <-time.After(Patience):
		p.Kill()
		return fmt.Errorf("the process did not end:\n%s", p.Output())
	}
}

// Stop sends SIGTERM and waits.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill is kill -9, and waits.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.done
}

// PeakMemory returns the most resident bytes that the running process has had.
// It needs Linux, and is 0 elsewhere.
func (p *Process) PeakMemory() int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	for lines := bufio.NewScanner(bytes.NewReader(status)); lines.Scan(); {
		var kib int64
		if _, err := fmt.Sscanf(lines.Text(), "VmHWM: %d kB", &kib); err == nil {
			return kib << 10
		}
	}
	return 0
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

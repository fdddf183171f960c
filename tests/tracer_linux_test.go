package tests

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bridge/bridge/tests/rig"
)

// systemCall is one that a traced process has made with success.
type systemCall struct {
	thread int
	number uint64
	args   [6]uint64
}

// file returns the path behind the call's first argument.
func (c systemCall) file() string {
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", c.thread, c.args[0]))
	return path
}

// changesFiles reports whether the call has changed a name anywhere, or the
// content of a file under dir.
func (c systemCall) changesFiles(dir string) bool {
	switch c.number {
	case unix.SYS_OPENAT:
		return c.args[2]&(unix.O_CREAT|unix.O_TRUNC) != 0
	case unix.SYS_WRITE, unix.SYS_PWRITE64, unix.SYS_FTRUNCATE:
		return strings.HasPrefix(c.file(), dir)
	case unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_UNLINKAT, unix.SYS_MKDIRAT, unix.SYS_LINKAT, unix.SYS_SYMLINKAT, unix.SYS_TRUNCATE:
		return true
	}
	return false
}

// serveTraced runs `bridge serve` under ptrace, and kills it right after the first
// call for which kill returns true, or else once it has logged the text until.
// It reports whether it got that far. strace cannot do this: it counts the calls
// of each thread apart.
func (s *site) serveTraced(until string, kill func(systemCall) bool) (reached bool) {
	s.t.Helper()
	runtime.LockOSThread() // only the thread that started it may trace it
	defer runtime.UnlockOSThread()
	log, err := os.Create(s.path("traced.log"))
	require.NoError(s.t, err)
	defer log.Close()
	cmd := s.command("serve")
	cmd.Env = append(cmd.Environ(), "GOMAXPROCS=1") // idle threads make most of the calls
	cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Ptrace: true, Setpgid: true}
	if err = cmd.Start(); errors.Is(err, syscall.EPERM) {
		s.t.Skipf("cannot trace a process here: %v", err)
	}
	require.NoError(s.t, err)
	defer func() { _ = cmd.Process.Release() }()
	defer time.AfterFunc(rig.Patience, func() { _ = cmd.Process.Kill() }).Stop()

	killed, output := false, []byte(nil)
	err = trace(cmd.Process.Pid, func(call systemCall) bool {
		if call.number == unix.SYS_WRITE && call.args[0] == 2 {
			output, _ = os.ReadFile(log.Name())
			reached = strings.Contains(string(output), until)
		}
		killed = reached || kill(call)
		return killed
	})
	require.NoError(s.t, err)
	require.True(s.t, killed, "serve ended or hung by itself:\n%s", output)
	return reached
}

// trace follows all threads of a process that is stopped at its start, until it
// has ended. It kills it once visit returns true.
func trace(pid int, visit func(systemCall) bool) error {
	entered, killed := map[int]systemCall{}, false
	for started := false; ; started = true {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case !status.Stopped() && thread == pid:
			return nil
		case !status.Stopped() || killed:
			continue
		case !started:
			if err := unix.PtraceSetOptions(pid, unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL); err != nil {
				return errors.Join(err, unix.Kill(pid, unix.SIGKILL))
			}
		}
		signal := status.StopSignal()
		if signal == unix.SIGTRAP|0x80 {
			if call, succeeded := step(thread, entered); succeeded && visit(call) {
				killed = unix.Kill(pid, unix.SIGKILL) == nil
			}
		}
		if signal&^0x80 == unix.SIGTRAP || signal == unix.SIGSTOP { // these come of the tracing
			signal = 0
		}
		_ = unix.PtraceSyscall(thread, int(signal)) // it fails if the thread is gone
	}
}

// step notes the call that a thread is entering, or returns the one that it leaves.
func step(thread int, entered map[int]systemCall) (call systemCall, succeeded bool) {
	var info struct { // struct ptrace_syscall_info
		op             uint8
		_              [23]byte
		numberOrResult uint64
		args           [6]uint64
	}
	_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	if info.op == unix.PTRACE_SYSCALL_INFO_ENTRY {
		entered[thread] = systemCall{thread: thread, number: info.numberOrResult, args: info.args}
	}
	call, known := entered[thread]
	return call, known && info.op == unix.PTRACE_SYSCALL_INFO_EXIT && int64(info.numberOrResult) >= 0
}

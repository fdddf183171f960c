//go:build unix

package execsink

import (
	"os/exec"
	"runtime"
	"syscall"
)

// runGroup runs cmd as a process group, which the end of its context kills.
func runGroup(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// The parent that the command dies with is the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	dieWithParent(cmd.SysProcAttr)
	return cmd.Run()
}

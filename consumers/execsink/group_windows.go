package execsink

import (
	"os/exec"
	"strconv"
)

// runGroup runs cmd. The end of its context kills it and its descendants.
func runGroup(cmd *exec.Cmd) error {
	cmd.Cancel = func() error {
		return exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(cmd.Process.Pid)).Run()
	}
	return cmd.Run()
}

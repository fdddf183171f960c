//go:build unix && !linux

package execsink

import "syscall"

func dieWithParent(*syscall.SysProcAttr) {}

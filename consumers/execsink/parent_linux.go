package execsink

import "syscall"

// dieWithParent keeps a command from outliving a crash of the bridge, and so
// from running beside the next attempt at its event.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

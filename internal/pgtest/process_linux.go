package pgtest

import (
	"os"
	"syscall"
)

// nobody is the unprivileged user and group of every Linux system.
const nobody = 65534

// processAttr makes the server end with this process. Postgres refuses to run
// as root, so root hands dir and the server to nobody.
func processAttr(dir string) (*syscall.SysProcAttr, error) {
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() != 0 {
		return attr, nil
	}
	attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return attr, os.Chown(dir, nobody, nobody)
}

//go:build unix

package datadir

import (
	"io/fs"
	"os"
	"syscall"
)

// HandOver gives everything in the folder to the folder's owner, if this
// process is root and the owner is not. Call it after writing there: a command
// run with sudo would otherwise leave files that the service cannot open.
//
// It does what it can. Some volumes have no owners to change.
func (d Dir) HandOver() {
	if os.Geteuid() != 0 {
		return
	}
	root, err := os.OpenRoot(string(d)) // so that no link leads out of the folder
	if err != nil {
		return
	}
	defer root.Close()
	info, err := root.Stat(".")
	if err != nil {
		return
	}
	owner := info.Sys().(*syscall.Stat_t)
	if owner.Uid == 0 {
		return
	}
	_ = fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, _ error) error {
		_ = root.Lchown(path, int(owner.Uid), int(owner.Gid))
		return nil
	})
}

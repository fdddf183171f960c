package datadir

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// The reserve is a file that only takes up room, so that a disk which something
// else has filled can still be given some.

func (d Dir) reserveFile() string { return filepath.Join(string(d), "reserve") }

// Reserve returns the size of the reserve.
func (d Dir) Reserve() int64 {
	info, err := os.Stat(d.reserveFile())
	if err != nil {
		return 0
	}
	return info.Size()
}

// GrowReserve adds to the reserve. The bytes are random, as a file system might
// compress zeros away.
func (d Dir) GrowReserve(bytes int64) error {
	file, err := os.OpenFile(d.reserveFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.Reader, bytes)
	return errors.Join(err, file.Close())
}

// DrawReserve gives up to so many bytes of the reserve back to the disk, and
// reports whether there were any.
func (d Dir) DrawReserve(bytes int64) bool {
	held := d.Reserve()
	if held == 0 || os.Truncate(d.reserveFile(), max(held-bytes, 0)) != nil {
		return false
	}
	// Some file systems reuse the room only once its release is on disk.
	if file, err := os.OpenFile(d.reserveFile(), os.O_WRONLY, 0); err == nil {
		_ = errors.Join(file.Sync(), file.Close())
	}
	return true
}

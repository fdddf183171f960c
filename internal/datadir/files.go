package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// tempPattern names a file until it is whole.
const tempPattern = ".new-*"

// Replace gives a private file its content in one step, and returns once that
// is on disk.
func Replace(path string, data []byte) error {
	if err := write(path, data, os.Rename); err != nil {
		return err
	}
	return SyncFolder(filepath.Dir(path))
}

// ClearUnfinished removes from a folder what a crash during [Replace] has left.
func ClearUnfinished(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if unfinished, _ := filepath.Match(tempPattern, entry.Name()); unfinished {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}

// SyncFolder returns once the names in a folder are on disk.
func SyncFolder(path string) error {
	if runtime.GOOS == "windows" { // it cannot sync a folder
		return nil
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// write gives a private file its whole content before place puts it at path.
func write(path string, data []byte, place func(from, to string) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), tempPattern)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return place(file.Name(), path)
}

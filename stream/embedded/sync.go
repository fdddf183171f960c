package embedded

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// syncTree flushes every file and folder below root, and root's own entry.
func syncTree(root string) error {
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil {
			err = syncPath(path, entry.IsDir())
		}
		if errors.Is(err, fs.ErrNotExist) { // the running server removed it
			return nil
		}
		return err
	})
	return errors.Join(err, syncPath(filepath.Dir(root), true))
}

func syncPath(path string, isDir bool) error {
	mode := os.O_RDWR
	if isDir {
		if runtime.GOOS == "windows" { // it cannot sync a folder
			return nil
		}
		mode = os.O_RDONLY
	}
	file, err := os.OpenFile(path, mode, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

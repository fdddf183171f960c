package embedded

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// eachFile opens every file and folder below root, and calls use with it. It
// follows no link.
func eachFile(root string, use func(*os.File) error) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&fs.ModeSymlink == 0 {
			err = withFile(path, entry.IsDir(), use)
		}
		if errors.Is(err, fs.ErrNotExist) { // the running server removed it
			return nil
		}
		return err
	})
}

func withFile(path string, isDir bool, use func(*os.File) error) error {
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
	return errors.Join(use(file), file.Close())
}

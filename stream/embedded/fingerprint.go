package embedded

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
)

// fingerprint sums up the names, sizes and times of the store's files. It
// returns nil if it cannot list them.
func (f storeFiles) fingerprint() []byte {
	digest := sha256.New()
	err := fs.WalkDir(os.DirFS(f.dir.Store()), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			fmt.Fprintln(digest, path, info.Size(), info.ModTime().UnixNano())
		}
		return err
	})
	if err != nil {
		return nil
	}
	return fmt.Appendf(nil, "%x\n", digest.Sum(nil))
}

// recordCleanStop spares the next start most of its reading. If it fails, or a
// power cut undoes it, that start merely reads everything.
func (f storeFiles) recordCleanStop() {
	_ = os.WriteFile(f.dir.FingerprintFile(), f.fingerprint(), 0o600)
}

// stoppedCleanly reports whether the files are as a clean stop left them, and
// none is known to be damaged.
func (f storeFiles) stoppedCleanly() bool {
	if _, err := os.Stat(f.dir.DamagedFile()); !os.IsNotExist(err) {
		return false
	}
	recorded, _ := os.ReadFile(f.dir.FingerprintFile())
	return len(recorded) > 0 && bytes.Equal(recorded, f.fingerprint())
}

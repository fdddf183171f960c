package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/bridge/bridge/internal/retention"
	"github.com/bridge/bridge/stream"
)

// attempts bounds how often a copy starts over because another process got in its way.
const attempts = 5

// ErrExists means that a backup would overwrite a file.
var ErrExists = errors.New("already exists")

var errPruned = errors.New("events were pruned while they were being copied")

// Progress is told how many of all events are done.
type Progress func(done, total uint64)

// Summary says what a backup holds.
type Summary struct {
	Events, Quarantined uint64
	Consumers           int
	// Gaps says in a sentence each what a store had lost when [Save] copied it.
	Gaps []string
}

// Options configure [Save].
type Options struct {
	// Key encrypts the file, unless it is empty.
	Key string
	// Overwrite allows a file to be replaced.
	Overwrite bool
	// Progress may be nil.
	Progress Progress
}

// Save copies a store, which may be in use, into a private file. The file
// appears at path only when it is whole and on disk. Of a damaged store it holds
// what can be read, and the summary says what cannot.
func Save(ctx context.Context, store *stream.Store, path string, opts Options) (summary Summary, err error) {
	// No prune starts meanwhile. One that is under way makes the copy start over.
	end, err := retention.Backup.Begin(store.JetStream())
	if err != nil {
		return summary, err
	}
	defer end()
	_ = store.Audit(ctx) // it may fail for want of room, and a backup must not
	if err := store.AuditHoles(ctx); err != nil {
		return summary, err
	}
	for range attempts {
		err = createFile(path, opts.Overwrite, func(out io.Writer) error {
			w, err := newWriter(out, opts.Key)
			if err != nil {
				return err
			}
			c := copier{writer: w, store: store, progress: opts.Progress}
			if err := c.copyStore(ctx); err != nil {
				return err
			}
			summary = c.summary
			return w.end(ending{Removed: c.removed, Gaps: summary.Gaps})
		})
		if !errors.Is(err, errPruned) {
			break
		}
	}
	return summary, err
}

func createFile(path string, overwrite bool, write func(io.Writer) error) error {
	if err := checkFree(path, overwrite); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err)) // without the temporary name
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := write(file); err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close(), checkFree(path, overwrite)); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		defer folder.Close()
		_ = folder.Sync() // not every system can
	}
	return nil
}

func checkFree(path string, overwrite bool) error {
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file; name the file to write", path)
	case !overwrite:
		return fmt.Errorf("%s %w", path, ErrExists)
	}
	return nil
}

func (p Progress) report(done, total uint64) {
	if p != nil && (done%1024 == 0 || done == total) {
		p(done, total)
	}
}

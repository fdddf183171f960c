package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers"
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
// appears at path only when it is whole and on disk.
func Save(ctx context.Context, store *stream.Store, path string, opts Options) (summary Summary, err error) {
	// No prune starts meanwhile. One that is under way makes the copy start over.
	end, err := retention.Backup.Begin(store.JetStream())
	if err != nil {
		return summary, err
	}
	defer end()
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
			return w.end()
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

// copier writes a store's streams.
type copier struct {
	*writer
	store    *stream.Store
	progress Progress
	summary  Summary
}

// copyStore copies whatever refers to events before the events, so that nothing
// refers past their end. Nothing refers to before their start either, if that
// stays where it is from the outset: what was pruned earlier had been finished,
// or has its copy among those kept for dead letters, which go first.
func (c *copier) copyStore(ctx context.Context) error {
	outset, err := c.store.Info(ctx)
	if err != nil {
		return err
	}
	for _, name := range []string{stream.LedgerName, stream.KeptName} {
		if _, err := c.copyStream(ctx, name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
	}
	if err := c.copyConsumers(ctx); err != nil {
		return err
	}
	durables, err := retention.Durables(ctx, c.store)
	if err != nil {
		return err
	}
	if c.summary.Quarantined, err = c.copyStream(ctx, stream.QuarantineName); err != nil {
		return err
	}
	return c.copyEvents(ctx, max(outset.State.FirstSeq, 1), durables)
}

func (c *copier) copyConsumers(ctx context.Context) error {
	all, err := consumers.All(ctx, c.store)
	if err != nil {
		return err
	}
	for _, consumer := range all {
		state, err := c.store.JetStream().Stream(ctx, consumers.StreamPrefix+consumer.Name())
		if err == nil {
			_, err = c.copy(section{Config: state.CachedInfo().Config}, consumer.Export(ctx), nil)
		}
		if err != nil {
			return fmt.Errorf("consumer %s: %w", consumer.Name(), err)
		}
	}
	c.summary.Consumers = len(all)
	return nil
}

func (c *copier) copyStream(ctx context.Context, name string) (count uint64, err error) {
	source, err := c.store.JetStream().Stream(ctx, name)
	if err != nil {
		return 0, err
	}
	info := source.CachedInfo()
	return c.copy(section{Config: info.Config, Last: info.State.LastSeq}, c.scan(ctx, info), nil)
}

func (c *copier) copyEvents(ctx context.Context, next uint64, durables []retention.Durable) error {
	info, err := c.store.Info(ctx)
	if err != nil {
		return err
	}
	// reach accounts for the offsets up to one. A gap is harmless if it is inside
	// the stream, where only an operator's own deleting makes one.
	reach := func(offset uint64) error {
		if offset > next {
			if now, err := c.store.Info(ctx); err != nil {
				return err
			} else if now.State.FirstSeq > next {
				return errPruned
			}
		}
		next = offset + 1
		return nil
	}
	c.summary.Events, err = c.copy(section{info.Config, info.State.LastSeq, durables}, c.scan(ctx, info), func(offset, count uint64) error {
		c.progress.report(count, info.State.Msgs)
		return reach(offset)
	})
	if err != nil {
		return err
	}
	return reach(info.State.LastSeq + 1)
}

// copy writes a section and its messages. It tells each, if that is set, of
// every message's sequence and number.
func (c *copier) copy(s section, messages iter.Seq2[*jetstream.RawStreamMsg, error], each func(sequence, count uint64) error) (count uint64, err error) {
	if err := c.section(s); err != nil {
		return 0, err
	}
	for msg, err := range messages {
		if err == nil {
			err = c.message(msg)
		}
		if count++; err == nil && each != nil {
			err = each(msg.Sequence, count)
		}
		if err != nil {
			return 0, err
		}
	}
	return count, nil
}

// scan yields a stream's messages up to the last that info knows of.
func (c *copier) scan(ctx context.Context, info *jetstream.StreamInfo) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return stream.Scan(ctx, c.store.JetStream(), stream.Range{Stream: info.Config.Name, To: info.State.LastSeq})
}

func (p Progress) report(done, total uint64) {
	if p != nil && (done%1024 == 0 || done == total) {
		p(done, total)
	}
}

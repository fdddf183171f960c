package embedded

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/filestore"
	"github.com/bridge/bridge/stream"
)

// NATS meets damage by destroying what is near it: it cuts a block at the first
// bad record, deletes a block whose key it cannot open, and leaves out a stream
// whose settings it cannot read. So it is only started on files that are whole.
// Every step of mending can be cut short by a crash, and is then done again.

var (
	errStoreKeyLost = errors.New("the store is encrypted, and its file " + datadir.StoreKeyName +
		" is lost or belongs to another store; put the right one back, or restore a backup into a new data_dir")
	errStoreKeyStray = errors.New("the store is not encrypted, so its file " + datadir.StoreKeyName +
		" belongs to another store; move that file away, and remove encryption from the config")
)

// storeFiles is the store in a data folder, as files.
type storeFiles struct {
	dir      datadir.Dir
	storeKey string
	log      zerolog.Logger
}

func (f storeFiles) stream(name string) filestore.Stream {
	dir := filepath.Join(filestore.StreamsDir(f.dir.Store()), name)
	return filestore.Stream{Name: name, Dir: dir, StoreKey: f.storeKey, Cipher: cipherOf(f.storeKey)}
}

// streams returns the bridge's own streams that have a folder.
func (f storeFiles) streams() ([]filestore.Stream, error) {
	entries, err := os.ReadDir(filestore.StreamsDir(f.dir.Store()))
	var streams []filestore.Stream
	for _, entry := range entries {
		if _, ours := (stream.Names{}).Definition(entry.Name()); ours {
			streams = append(streams, f.stream(entry.Name()))
		}
	}
	return streams, filestore.IgnoreMissing(err)
}

// mend makes the store safe for NATS to start on. It returns the streams of
// which it has read only the blocks that NATS is going to.
func (f storeFiles) mend() (sampled []filestore.Stream, err error) {
	defer func() { err = f.withNextStep(err) }()
	streams, err := f.streams()
	if err != nil {
		return nil, err
	}
	if err := f.checkStoreKey(streams); err != nil {
		return nil, err
	}
	clean, old, current := f.stoppedCleanly(), f.readSpares(), spares{}
	for _, s := range streams {
		meta, kept, err := f.mendSettings(s, old[s.Name].Meta)
		if err != nil {
			return nil, err
		}
		if !kept {
			continue
		}
		if err := f.mendConsumers(s); err != nil {
			return nil, err
		}
		m := blockMender{storeFiles: f, stream: s, meta: meta, spareKeys: old[s.Name].Keys}
		if err := m.run(clean); err != nil {
			return nil, err
		}
		if m.sampled {
			sampled = append(sampled, s)
		}
		if err := current.add(s); err != nil {
			return nil, err
		}
	}
	f.writeSpares(current)
	return sampled, filestore.IgnoreMissing(os.Remove(f.dir.DamagedFile()))
}

// reportVanished logs an error if the store is gone from a data folder that had one.
func (f storeFiles) reportVanished() {
	if streams, err := f.streams(); err != nil || len(streams) > 0 {
		return
	}
	if len(f.readSpares()) > 0 || !exists(f.dir.Store()) && (exists(f.dir.SparesFile()) || exists(f.dir.FingerprintFile())) {
		f.log.Error().Str("folder", f.dir.Store()).Msg("this data folder had a store, and it is gone with all its events; starting with an empty one. " +
			"Stop the bridge now, and put the folder back or run `bridge restore BACKUP`. If new events have arrived since, restore into a new data_dir and have those resent")
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// withNextStep says what to do about a file that could not be read or written.
func (f storeFiles) withNextStep(err error) error {
	failed, isPath := errors.AsType[*fs.PathError](err)
	switch {
	case errors.Is(err, syscall.ENOSPC):
		return fmt.Errorf("no room to mend the store: %w; free 50 MiB on that disk and start again", err)
	case !isPath || errors.Is(err, fs.ErrPermission):
		return err
	case failed.Op == "read" || failed.Op == "open":
		return fmt.Errorf("%w; nothing was deleted. Check the disk and start again. If the file stays unreadable, "+
			"replace it with a copy of what can be read (`dd conv=noerror,sync`), start, and run `bridge store check`", err)
	}
	return fmt.Errorf("%w; nothing was deleted. Check the disk and start again", err)
}

// checkStoreKey tells a wrong store key from damage, which strikes files one by
// one: the key is wrong if it opens none of a stream's several key files, or
// none in the whole store.
func (f storeFiles) checkStoreKey(streams []filestore.Stream) error {
	var opened, shut bool
	for _, s := range streams {
		opens, unopened, err := tryStoreKey(s)
		if err != nil {
			return err
		}
		if !opens && unopened > 1 {
			return fmt.Errorf("stream %s: %w", s.Name, errStoreKeyLost)
		}
		opened, shut = opened || opens, shut || unopened > 0
	}
	if shut && !opened {
		return errStoreKeyLost
	}
	return nil
}

// tryStoreKey tries a stream's key files until one opens, and counts those of
// the right size that do not.
func tryStoreKey(s filestore.Stream) (opens bool, unopened int, err error) {
	meta, err := filestore.ReadMeta(s.Dir)
	if err != nil || s.OpensMetaKey(meta.Key) {
		return err == nil, 0, err
	}
	if s.StoreKey != "" && len(meta.Info) > 2 && json.Valid(meta.Info) {
		return false, 0, errStoreKeyStray
	}
	if filestore.IsKeyFile(meta.Key) {
		unopened++
	}
	keys, err := s.List(filestore.KeySuffix)
	for _, file := range keys {
		key, err := filestore.ReadOptional(s.KeyPath(file.Number))
		if err != nil || s.OpensBlockKey(file.Number, key) {
			return err == nil, 0, err
		}
		if filestore.IsKeyFile(key) {
			unopened++
		}
	}
	return false, unopened, err
}

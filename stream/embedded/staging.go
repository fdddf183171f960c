package embedded

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/filestore"
	"github.com/bridge/bridge/stream"
)

// Before NATS writes an atomic batch to a stream, it writes and syncs a copy in
// a staging folder, so that it can finish the batch after a crash. That costs
// five more syncs and doubles the bytes, for an atomicity that events do not
// need: each stands alone, and none is acknowledged until the stream itself is
// synced. So the event stream's staging folder is a link into memory, where the
// system has some. Consumers' state keeps its staging on disk.

const (
	sharedMemory  = "/dev/shm"
	stagingPrefix = "bridge-staging-"
)

// staging is a folder in memory, locked for as long as its server lives.
type staging struct {
	link string       // where NATS looks for it
	lock *flock.Flock // nil if there is no such folder
}

// newStaging clears what a crash left behind, and makes a new folder if it can.
func newStaging(dir datadir.Dir) staging {
	s := staging{link: filepath.Join(filestore.StreamsDir(dir.Store()), stream.Name, "batches")}
	if _, err := os.Readlink(s.link); err == nil {
		_ = os.Remove(s.link)
	}
	others, _ := filepath.Glob(filepath.Join(sharedMemory, stagingPrefix+"*"))
	for _, other := range others {
		// A new folder may be about to be locked by its maker.
		if info, err := os.Lstat(other); err == nil && info.IsDir() && time.Since(info.ModTime()) > 10*time.Second {
			staging{lock: lockFolder(other)}.close()
		}
	}
	if target, err := os.MkdirTemp(sharedMemory, stagingPrefix); err == nil {
		s.lock = lockFolder(target)
	}
	return s
}

// lockFolder returns nil if the folder is in use or not ours.
func lockFolder(path string) *flock.Flock {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	if locked, _ := lock.TryLock(); !locked {
		return nil
	}
	return lock
}

// attach makes the link if the stream exists. Without it NATS stages on disk.
func (s staging) attach() {
	if s.lock != nil {
		_ = os.Symlink(s.lock.Path(), s.link)
	}
}

func (s staging) close() {
	if s.lock != nil {
		_ = os.Remove(s.link)
		_ = os.RemoveAll(s.lock.Path())
		_ = s.lock.Close()
	}
}

// Restage links the staging folder again. A restore replaces the event stream's
// folder, link and all.
func (s *Server) Restage() { s.staging.attach() }

// Provision is [stream.Provision] for a connection to this server.
func (s *Server) Provision(ctx context.Context, js jetstream.JetStream, settings stream.Settings) (*stream.Store, error) {
	defer s.staging.attach()
	defer s.files.addSpares()
	settings.StagedInMemory = s.staging.lock != nil
	return stream.Provision(ctx, js, settings)
}

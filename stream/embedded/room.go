package embedded

import (
	"errors"
	"math"
	"os"
	"syscall"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/bridge/bridge/internal/filestore"
	"github.com/bridge/bridge/stream"
)

// startRoom is enough for the few small files and messages that a start writes.
const startRoom = 1 << 20

// mendFiles mends the store, and draws on the reserve if the disk has too little
// room for that or for the start.
func (s *Server) mendFiles() (sampled []filestore.Stream, err error) {
	if usage, err := disk.Usage(string(s.dir)); err == nil && usage.Free < startRoom/2 {
		s.dir.DrawReserve(startRoom - int64(usage.Free))
	}
	if !s.opts.Bulk { // which is the restore that the error asks for
		s.files.reportVanished()
	}
	sampled, err = s.files.mend()
	if errors.Is(err, syscall.ENOSPC) && s.dir.DrawReserve(math.MaxInt64) {
		return s.files.mend()
	}
	return sampled, err
}

// DropIndex frees the room of NATS's index of the events, which it writes anew
// after each purge and needs only to start quickly.
func (s *Server) DropIndex() { _ = os.Remove(s.files.stream(stream.Name).IndexPath()) }

// Size returns the bytes in all streams, or 0 while the server is stopped.
func (s *Server) Size() int64 {
	if running := s.nats.Load(); running.JetStreamEnabled() {
		return int64(running.GlobalAccount().JetStreamUsage().Store)
	}
	return 0
}

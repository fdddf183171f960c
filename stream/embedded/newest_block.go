package embedded

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/bridge/bridge/internal/filestore"
	"github.com/bridge/bridge/internal/offsets"
)

const (
	// tailSize covers the checksum of a record.
	tailSize = 8
	// maxUnwritten is for how many checks in a row NATS may count messages that are
	// in no file. It counts those of a batch before it writes them.
	maxUnwritten = 8
)

// What can befall the newest block.
var (
	errDeleted    = errors.New("has been deleted")
	errReplaced   = errors.New("has been replaced")
	errCut        = errors.New("has been cut short or overwritten")
	errNotGrowing = errors.New("does not get what NATS writes")
)

// openBlock is the newest block of a stream as it was at the last check.
type openBlock struct {
	stream  filestore.Stream
	created time.Time
	fault   error

	number uint32
	file   *os.File // nil until a block is found
	key    []byte
	// tail is the last bytes of the file's size. A write after a cut brings the size
	// back, with zeros in their place.
	size int64
	tail []byte

	// lastSeq is the stream's last sequence, at the first check after the file last
	// grew. unwritten counts the checks since at which that was higher.
	lastSeq   uint64
	grew      bool
	unwritten int
}

// streamState asks NATS about a stream, and reports false if that is gone.
type streamState func() (server.StreamState, bool)

// check returns what has befallen the block, or else moves on to the newest one.
// An error in reading is no fault here: NATS or the next scrub reports it.
func (b *openBlock) check(lastSeq uint64, state streamState) error {
	if b.file == nil {
		return b.followListed()
	}
	held, err := b.file.Stat()
	if err != nil {
		return nil
	}
	listed, err := os.Stat(b.stream.BlockPath(b.number))
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(held, listed):
		if fault := b.checkSuccessor(state); fault != nil {
			return fault
		}
		return b.followListed()
	case held.Size() < b.size || b.tailChanged():
		return errCut
	case exists(b.stream.BlockPath(b.number + 1)):
		next := b.number + 1
		for exists(b.stream.BlockPath(next + 1)) {
			next++
		}
		b.follow(next)
	case held.Size() > b.size:
		b.measure()
	case b.grew:
		b.grew, b.lastSeq = false, lastSeq
	case lastSeq > b.lastSeq:
		return b.checkUnwritten()
	}
	return nil
}

func (b *openBlock) tailChanged() bool {
	tail := make([]byte, len(b.tail))
	_, err := b.file.ReadAt(tail, b.size-int64(len(tail)))
	return err == nil && !bytes.Equal(tail, b.tail)
}

// checkUnwritten finds a block that came and went between two checks.
func (b *openBlock) checkUnwritten() error {
	if newest, err := b.newestListed(); err == nil && newest > b.number {
		b.follow(newest)
	} else if b.unwritten++; b.unwritten > maxUnwritten {
		return errNotGrowing
	}
	return nil
}

// checkSuccessor tells whether it was NATS that removed or replaced the file. It
// removes the newest block only after it has made the next, and rewrites it only
// to drop the start or erase a message. Either way it drops only what is deleted.
func (b *openBlock) checkSuccessor(state streamState) error {
	old, oldErr := b.content()
	data, readErr := filestore.ReadOptional(b.stream.BlockPath(b.number))
	newest, listErr := b.newestListed()
	if errors.Join(oldErr, readErr, listErr) != nil {
		return nil
	}
	fault := errReplaced
	if data == nil {
		fault = errDeleted
	}
	if newest <= b.number && bytes.HasPrefix(old, data) {
		return fault
	}
	successor := b.stream.Decode(b.number, data, b.key)
	if len(data) > 0 && successor.Records == 0 {
		return fault
	}
	dropped := sequencesOf(b.stream.Decode(b.number, old, b.key)).Without(sequencesOf(successor))
	if now, exists := state(); exists && dropped.Intersect(offsets.Between(now.FirstSeq, now.LastSeq)).Count() > uint64(now.NumDeleted) {
		return fault
	}
	return nil
}

// newestListed returns 0 if the stream has no block.
func (b *openBlock) newestListed() (uint32, error) {
	blocks, err := b.stream.List(filestore.BlockSuffix)
	if len(blocks) == 0 {
		return 0, err
	}
	return blocks[len(blocks)-1].Number, nil
}

func (b *openBlock) followListed() error {
	newest, err := b.newestListed()
	if err == nil && newest == 0 { // NATS always has a block to write to
		return errDeleted
	}
	b.follow(newest)
	return nil
}

// follow moves on to a block. If that does not open, the next check tries again.
func (b *openBlock) follow(number uint32) {
	if file, err := os.Open(b.stream.BlockPath(number)); err == nil {
		b.close()
		b.number, b.file, b.key, b.size, b.tail = number, file, nil, 0, nil
		b.measure()
	}
}

func (b *openBlock) measure() {
	b.grew, b.unwritten = true, 0
	info, err := b.file.Stat()
	if err != nil {
		return
	}
	tail := make([]byte, min(tailSize, info.Size()))
	if _, err := b.file.ReadAt(tail, info.Size()-int64(len(tail))); err == nil {
		b.size, b.tail = info.Size(), tail
	}
	if b.key == nil { // NATS writes it after it has made the block
		b.key, _ = b.stream.ReadKey(b.number)
	}
}

func (b *openBlock) content() ([]byte, error) {
	if b.file == nil {
		return nil, nil
	}
	return io.ReadAll(io.NewSectionReader(b.file, 0, math.MaxInt64))
}

func (b *openBlock) close() {
	if b.file != nil {
		_ = b.file.Close() // it was only read
	}
}

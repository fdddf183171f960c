package stream

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"sync"
	"sync/atomic"
)

// markFileName is in the stream's own folder, so that it goes when a restore
// replaces the stream.
const markFileName = "bridge.mark"

// markFile holds the highest offset that the embedded server has acknowledged.
// It is written before each answer and never synced: it is exact after a kill,
// and after a power cut the ledger's mark, which is a moment older, stands in.
// For the same reason it ignores errors. Without a path it does nothing.
type markFile struct {
	path string

	mu   sync.Mutex
	file *os.File
}

func encodeMark(offset uint64) []byte {
	data := binary.LittleEndian.AppendUint64(make([]byte, 0, 12), offset)
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// read returns the offset, or 0 if the file is missing or damaged.
func (m *markFile) read() uint64 {
	data, _ := os.ReadFile(m.path)
	if len(data) < 8 {
		return 0
	}
	if offset := binary.LittleEndian.Uint64(data); string(data) == string(encodeMark(offset)) {
		return offset
	}
	return 0
}

// write loads the offset under the lock, so that the file never goes back.
func (m *markFile) write(offset *atomic.Uint64) {
	if m.path == "" {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.file == nil {
		m.file, _ = os.OpenFile(m.path, os.O_WRONLY|os.O_CREATE, 0o600)
	}
	if m.file != nil {
		_, _ = m.file.WriteAt(encodeMark(offset.Load()), 0)
	}
}

// close makes the next write open the file anew.
func (m *markFile) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.file != nil {
		_ = m.file.Close()
		m.file = nil
	}
}

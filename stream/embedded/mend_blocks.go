package embedded

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/filestore"
)

// newestBlocks is how many blocks of a stream are checked at every start.
const newestBlocks = 4

// blockMender checks and mends the blocks of one stream.
type blockMender struct {
	storeFiles
	stream    filestore.Stream
	meta      filestore.Meta
	spareKeys map[uint32][]byte

	// blocks are those that are not empty, and next is a number that is free.
	blocks []filestore.File
	next   uint32
	// sampled says that some blocks were not read.
	sampled bool
}

func (m *blockMender) run(stoppedCleanly bool) error {
	all, err := m.stream.List(filestore.BlockSuffix)
	if err == nil {
		err = m.removeKeyless(all)
	}
	if err != nil {
		return err
	}
	if err := m.keepOrphanKeys(m.stream, all); err != nil || len(all) == 0 {
		return err
	}
	m.next, m.blocks = all[len(all)-1].Number+1, nonEmpty(all)
	indexed, indexIntact, err := m.stream.ReadIndex(m.meta.Key)
	if err != nil {
		return err
	}
	chosen := m.blocks
	if stoppedCleanly && indexIntact {
		if chosen, err = m.sample(); err != nil {
			return err
		}
	}
	found, err := m.check(chosen)
	if m.sampled = len(chosen) < len(m.blocks); err == nil && m.sampled && slices.ContainsFunc(found, finding.damaged) {
		found, err = m.check(m.blocks) // NATS is going to read them all
		m.sampled = false
	}
	if err != nil || !slices.ContainsFunc(found, finding.damaged) {
		return err
	}
	return m.mendAll(found, indexed)
}

// removeKeyless removes each empty block that has no usable key, on which NATS
// would fail. It creates a block before its key, and may be killed in between.
func (m *blockMender) removeKeyless(blocks []filestore.File) error {
	for _, block := range blocks {
		if block.Size > 0 || m.storeKey == "" {
			continue
		}
		key, err := m.stream.ReadKey(block.Number)
		if err == nil && !m.stream.OpensBlockKey(block.Number, key) {
			err = m.removeBlock(block.Number)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *blockMender) removeBlock(number uint32) error {
	if err := removeSynced(m.stream.BlockPath(number)); err != nil {
		return err
	}
	return removeSynced(m.stream.KeyPath(number))
}

func nonEmpty(blocks []filestore.File) []filestore.File {
	return slices.DeleteFunc(slices.Clone(blocks), func(block filestore.File) bool { return block.Size == 0 })
}

// finding is what reading a block has shown.
type finding struct {
	filestore.Summary
	// keyFile is the content of the block's key file, which may not open it.
	keyFile []byte
}

// wrongKey reports whether it took the spare copy of its key to read the block.
func (f finding) wrongKey() bool {
	return (f.Records > 0 || f.Ambiguous()) && !bytes.Equal(f.Key, f.keyFile)
}

func (f finding) damaged() bool { return len(f.Damage) > 0 || f.wrongKey() }

// onlyTorn reports whether a block has no more damage than a power cut leaves
// in the newest one, where it was never acknowledged.
func (f finding) onlyTorn() bool { return f.Torn && len(f.Damage) == 1 }

// sample returns the blocks to check after a clean stop: those that NATS reads
// at once, for the ids in the dedup window, and any whose key has changed.
func (m *blockMender) sample() (chosen []filestore.File, err error) {
	settings, _ := m.stream.Settings(m.meta)
	for i, block := range m.blocks {
		key, err := m.stream.ReadKey(block.Number)
		if err != nil {
			return nil, err
		}
		if i >= len(m.blocks)-newestBlocks || time.Since(block.Modified) < settings.Duplicates || !bytes.Equal(key, m.spareKeys[block.Number]) {
			chosen = append(chosen, block)
		}
	}
	return chosen, nil
}

// check reads blocks on all processors.
func (m *blockMender) check(blocks []filestore.File) ([]finding, error) {
	found := make([]finding, len(blocks))
	var taken atomic.Int64
	var workers errgroup.Group
	for range min(runtime.GOMAXPROCS(0), len(blocks)) {
		workers.Go(func() error {
			reader := blockReader{stream: m.stream, spareKeys: m.spareKeys}
			for i := taken.Add(1) - 1; i < int64(len(blocks)); i = taken.Add(1) - 1 {
				block, keyFile, err := reader.read(blocks[i].Number)
				if err != nil {
					return err
				}
				found[i] = finding{block.Summary, keyFile}
			}
			return nil
		})
	}
	err := workers.Wait()
	return found, err
}

func (m *blockMender) restoreKey(number uint32, key []byte) error {
	if err := datadir.Replace(m.stream.KeyPath(number), key); err != nil {
		return err
	}
	m.log.Error().Str("stream", m.stream.Name).Str("file", m.stream.KeyPath(number)).
		Msg("a block's key file was damaged or missing, and was put back from its spare copy; nothing is lost. Check the disk")
	return nil
}

// mendAll mends the blocks, given what is in each and the index's last sequence.
func (m *blockMender) mendAll(found []finding, indexed uint64) error {
	newest := found[len(found)-1]
	if !slices.ContainsFunc(found[:len(found)-1], finding.damaged) && newest.onlyTorn() && !newest.wrongKey() {
		// The index stays. If it knows of more than is left, NATS keeps the count.
		return m.mendBlock(m.blocks[len(found)-1].Number, newest, true)
	}
	datadir.ClearUnfinished(m.stream.BlocksDir())
	var highest uint64
	for _, summary := range found {
		highest = max(highest, summary.Highest)
	}
	// Offsets that are lost at the end must not be given out again.
	if last := max(indexed, highest+newest.Trailing); last > highest {
		if err := m.continueAfter(last); err != nil {
			return err
		}
	}
	// With the index, NATS would go on counting the messages that are lost, and
	// not counting those of a block that it could not decrypt.
	if err := removeSynced(m.stream.IndexPath()); err != nil {
		return err
	}
	for i := range found {
		if err := m.mendBlock(m.blocks[i].Number, found[i], i == len(found)-1); err != nil {
			return err
		}
	}
	return nil
}

func (m *blockMender) mendBlock(number uint32, found finding, newest bool) error {
	if found.wrongKey() {
		if err := m.restoreKey(number, found.Key); err != nil {
			return err
		}
	}
	switch {
	case newest && found.onlyTorn() && !found.Doubtful:
		return os.Truncate(m.stream.BlockPath(number), int64(found.Damage[0].From))
	case len(found.Damage) > 0:
		return m.replaceBlock(number, newest && found.onlyTorn() && !found.Ambiguous())
	}
	return nil
}

// continueAfter adds a block that makes NATS go on after the sequence last.
func (m *blockMender) continueAfter(last uint64) error {
	if _, err := os.Lstat(m.stream.BlockPath(m.next)); !errors.Is(err, fs.ErrNotExist) {
		return &fs.PathError{Op: "create", Path: m.stream.BlockPath(m.next), Err: cmp.Or(err, fs.ErrExist)}
	}
	data, key := m.stream.Placeholder(m.next, last)
	if key != nil {
		if err := datadir.Replace(m.stream.KeyPath(m.next), key); err != nil {
			return err
		}
	}
	return datadir.Replace(m.stream.BlockPath(m.next), data)
}

// replaceBlock sets a block aside, and leaves what is intact of it in its place.
// A torn end gets only a warning: if it was acknowledged, the ledger reports that.
func (m *blockMender) replaceBlock(number uint32, torn bool) error {
	reader := blockReader{stream: m.stream, spareKeys: m.spareKeys}
	block, keyFile, err := reader.read(number)
	if err != nil {
		return err
	}
	path := m.stream.BlockPath(number)
	aside, err := m.setBlockAside(m.stream, number, block.DamageID(false), keyFile, linkOrCopy)
	if err != nil {
		return err
	}
	// The log comes first, so that no crash leaves the change untold.
	level, text := zerolog.ErrorLevel, "a block is damaged; setting it aside and keeping what is intact. Run `bridge store check`"
	if torn {
		level, text = zerolog.WarnLevel, "the newest block ends in part of a record and zeros, as after a power cut; dropping those and keeping a copy"
	}
	m.log.WithLevel(level).Str("stream", m.stream.Name).Str("file", path).Str("problem", describe(block.Summary, m.stream)).Str("original", aside).Msg(text)
	if block.Records > 0 {
		return datadir.Replace(path, block.Mended())
	}
	return m.removeBlock(number)
}

// blockReader reads the blocks of a stream. Each replaces the one before it.
type blockReader struct {
	stream    filestore.Stream
	spareKeys map[uint32][]byte
	buffer    bytes.Buffer
}

// read returns a block, and the content of its key file, which may not open it.
func (r *blockReader) read(number uint32) (block *filestore.Block, keyFile []byte, err error) {
	if keyFile, err = r.stream.ReadKey(number); err != nil {
		return nil, nil, err
	}
	file, err := os.Open(r.stream.BlockPath(number))
	if err != nil {
		return nil, nil, err
	}
	r.buffer.Reset()
	if info, err := file.Stat(); err == nil {
		r.buffer.Grow(int(info.Size()) + bytes.MinRead)
	}
	_, err = r.buffer.ReadFrom(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, nil, err
	}
	return r.stream.Decode(number, r.buffer.Bytes(), keyFile, r.spareKeys[number]), keyFile, nil
}

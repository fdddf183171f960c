package embedded

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/filestore"
)

// A damaged file keeps its name, since a block's checksums and key depend on
// its number. It goes into a folder that is named after the damage, so finding
// the same damage again makes no second copy.

// asideFolder makes the folder for something of a stream's that is set aside.
func (f storeFiles) asideFolder(s filestore.Stream, name string) (string, error) {
	folder := filepath.Join(f.dir.SetAside(), s.Name, name)
	err := os.MkdirAll(folder, 0o700)
	for _, parent := range []string{filepath.Dir(folder), f.dir.SetAside(), string(f.dir)} {
		if err == nil {
			err = datadir.SyncFolder(parent)
		}
	}
	return folder, err
}

// setBlockAside keeps a block with its key file, and returns where.
func (f storeFiles) setBlockAside(s filestore.Stream, number uint32, damageID string, keyFile []byte, keep func(from, to string) error) (string, error) {
	folder, err := f.asideFolder(s, filestore.FileName(number, "-"+damageID))
	if err != nil {
		return "", err
	}
	path := filepath.Join(folder, filestore.FileName(number, filestore.BlockSuffix))
	if _, err := os.Stat(path); err == nil {
		return path, datadir.SyncFolder(folder)
	}
	if keyFile != nil {
		if err := datadir.Replace(filepath.Join(folder, filestore.FileName(number, filestore.KeySuffix)), keyFile); err != nil {
			return "", err
		}
	}
	return path, keep(s.BlockPath(number), path)
}

// linkOrCopy keeps a file that is about to be replaced, if it can at no cost.
func linkOrCopy(from, to string) error {
	if os.Link(from, to) != nil {
		return copyFile(from, to)
	}
	return datadir.SyncFolder(filepath.Dir(to))
}

func copyFile(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return datadir.Replace(to, data)
}

func removeSynced(path string) error {
	if err := os.Remove(path); err != nil {
		return filestore.IgnoreMissing(err)
	}
	return datadir.SyncFolder(filepath.Dir(path))
}

// setFilesAside keeps small files of some kind, and returns their folder.
func (f storeFiles) setFilesAside(s filestore.Stream, kind string, files []filestore.NamedFile) (string, error) {
	digest := sha256.New()
	for _, file := range files {
		digest.Write(file.Data)
	}
	folder, err := f.asideFolder(s, fmt.Sprintf("%s-%x", kind, digest.Sum(nil)[:6]))
	for _, file := range files {
		if err == nil {
			err = datadir.Replace(filepath.Join(folder, file.Name), file.Data)
		}
	}
	return folder, err
}

// keepOrphanKeys keeps the keys of blocks that are gone. NATS deletes those,
// and a block that turned up again would be of no use.
func (f storeFiles) keepOrphanKeys(s filestore.Stream, blocks []filestore.File) error {
	keys, err := s.List(filestore.KeySuffix)
	var orphans []filestore.NamedFile
	for _, key := range keys {
		_, found := slices.BinarySearchFunc(blocks, key, func(a, b filestore.File) int { return cmp.Compare(a.Number, b.Number) })
		if !found && err == nil {
			orphan := filestore.NamedFile{Name: filestore.FileName(key.Number, filestore.KeySuffix)}
			orphan.Data, err = s.ReadKey(key.Number)
			orphans = append(orphans, orphan)
		}
	}
	if err == nil && len(orphans) > 0 {
		_, err = f.setFilesAside(s, "keys", orphans)
	}
	return err
}

func (f storeFiles) setConsumerAside(s filestore.Stream, name string) error {
	folder, err := f.asideFolder(s, "consumers-"+time.Now().UTC().Format("20060102T150405.000"))
	if err != nil {
		return err
	}
	f.log.Error().Str("stream", s.Name).Str("consumer", name).Str("original", filepath.Join(folder, name)).
		Msg("the files of a NATS consumer cannot be loaded; setting them aside. Its program must create it again, and until then it does not hold back pruning")
	return os.Rename(filepath.Join(s.ConsumersDir(), name), filepath.Join(folder, name))
}

// SetAside yields every intact message in the blocks of a stream that lie
// anywhere under set-aside/STREAM in a data folder, oldest block first. keys
// are as in [Options]. The store may be in use.
//
// A message may come more than once, and may have been deleted or pruned since.
// After an error about one file it goes on with the next.
func SetAside(dir string, keys []string, stream string) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		f, err := openFiles(dir, keys)
		var blocks []asideBlock
		if err == nil {
			blocks, err = f.asideBlocks(f.stream(stream))
		}
		if err != nil {
			yield(nil, err)
			return
		}
		for _, block := range blocks {
			data, err := os.ReadFile(block.path)
			if err != nil && !yield(nil, err) {
				return
			}
			for msg := range f.stream(stream).Decode(block.number, data, block.keyFiles...).Salvage() {
				if !yield(rawMessage(msg)) {
					return
				}
			}
		}
	}
}

// asideBlock is a block that was set aside, with the key files that may be its own.
type asideBlock struct {
	path     string
	number   uint32
	keyFiles [][]byte
}

func (f storeFiles) asideBlocks(s filestore.Stream) (blocks []asideBlock, err error) {
	keyFiles := map[uint32][][]byte{}
	err = filepath.WalkDir(filepath.Join(f.dir.SetAside(), s.Name), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return filestore.IgnoreMissing(err)
		}
		if number, ok := filestore.Number(entry.Name(), filestore.BlockSuffix); ok {
			blocks = append(blocks, asideBlock{path: path, number: number})
		} else if number, ok := filestore.Number(entry.Name(), filestore.KeySuffix); ok {
			key, err := os.ReadFile(path)
			keyFiles[number] = append(keyFiles[number], key)
			return err
		}
		return nil
	})
	spareKeys := f.readSpares()[s.Name].Keys
	for i, block := range blocks {
		inStore, _ := s.ReadKey(block.number)
		blocks[i].keyFiles = append(slices.Clone(keyFiles[block.number]), inStore, spareKeys[block.number])
	}
	slices.SortStableFunc(blocks, func(a, b asideBlock) int { return cmp.Compare(a.number, b.number) })
	return blocks, err
}

func rawMessage(msg filestore.Message) (*jetstream.RawStreamMsg, error) {
	raw := &jetstream.RawStreamMsg{Subject: msg.Subject, Sequence: msg.Sequence, Time: msg.Time, Data: bytes.Clone(msg.Data)}
	if len(msg.Header) > 0 {
		var err error
		if raw.Header, err = nats.DecodeHeadersMsg(msg.Header); err != nil {
			return nil, fmt.Errorf("headers of the set-aside message %d: %w", msg.Sequence, err)
		}
	}
	return raw, nil
}

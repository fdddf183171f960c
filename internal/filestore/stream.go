// Package filestore reads and writes the files in which nats-server keeps a
// stream, so that damage can be found and mended while NATS is not looking.
//
// NATS does not document the format. The tests hold this package against files
// that the real server wrote, and the server against files that it wrote.
package filestore

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
)

// The endings of a block's file and of the file that holds its key.
const (
	BlockSuffix = ".blk"
	KeySuffix   = ".key"
)

// Stream is the folder of one stream of the default account.
type Stream struct {
	Name, Dir string
	// StoreKey is the key that NATS encrypts with, or "" if it has none.
	StoreKey string
	// Cipher is the one that NATS writes with. Files of either one are read.
	Cipher server.StoreCipher
}

// StreamsDir returns the folder that holds the streams of a store.
func StreamsDir(store string) string {
	return filepath.Join(store, server.DEFAULT_GLOBAL_ACCOUNT, "streams")
}

// BlocksDir holds the stream's blocks, their keys and the index.
func (s Stream) BlocksDir() string { return filepath.Join(s.Dir, "msgs") }

// ConsumersDir holds a folder for each NATS consumer that is kept on disk.
func (s Stream) ConsumersDir() string { return filepath.Join(s.Dir, "obs") }

// BlockPath returns the file of a block.
func (s Stream) BlockPath(number uint32) string {
	return filepath.Join(s.BlocksDir(), FileName(number, BlockSuffix))
}

// KeyPath returns the file of a block's key.
func (s Stream) KeyPath(number uint32) string {
	return filepath.Join(s.BlocksDir(), FileName(number, KeySuffix))
}

// FileName returns the name of a block's file, or of its key's.
func FileName(number uint32, suffix string) string {
	return strconv.FormatUint(uint64(number), 10) + suffix
}

// Number undoes [FileName].
func Number(name, suffix string) (number uint32, ok bool) {
	digits, found := strings.CutSuffix(name, suffix)
	parsed, err := strconv.ParseUint(digits, 10, 32)
	return uint32(parsed), found && err == nil
}

// File is a block, or a block's key, as its folder lists it.
type File struct {
	Number   uint32
	Size     int64
	Modified time.Time
}

// List returns the stream's blocks or their keys, oldest first.
func (s Stream) List(suffix string) ([]File, error) {
	entries, err := os.ReadDir(s.BlocksDir())
	if err != nil {
		return nil, IgnoreMissing(err)
	}
	var files []File
	for _, entry := range entries {
		number, ok := Number(entry.Name(), suffix)
		if !ok {
			continue
		}
		if info, err := entry.Info(); err == nil {
			files = append(files, File{Number: number, Size: info.Size(), Modified: info.ModTime()})
		} else if IgnoreMissing(err) != nil {
			return nil, err
		}
	}
	slices.SortFunc(files, func(a, b File) int { return cmp.Compare(a.Number, b.Number) })
	return files, nil
}

// ReadKey returns the content of a block's key file, or nil if it has none.
func (s Stream) ReadKey(number uint32) ([]byte, error) {
	if s.StoreKey == "" {
		return nil, nil
	}
	key, err := ReadOptional(s.KeyPath(number))
	if key != nil || err != nil {
		return key, err
	}
	// A purge of everything moves the newest key away ahead of its block.
	return ReadOptional(filepath.Join(s.Dir, "__new_msgs__", FileName(number, KeySuffix)))
}

// ReadOptional returns the content of a file, or nil if there is no such file.
func ReadOptional(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return data, IgnoreMissing(err)
}

// IgnoreMissing returns err unless it says that a file does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// newHash returns the checksum function of the thing with the given name.
func newHash(name string) *highwayhash.Digest64 {
	key := sha256.Sum256([]byte(name))
	hash, _ := highwayhash.NewDigest64(key[:]) // it refuses only a key of another size
	return hash
}

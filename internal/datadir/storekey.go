package datadir

import (
	"path/filepath"
	"strings"
)

// StoreKeyName is the file without which an encrypted store cannot be read.
const StoreKeyName = "store.key"

// StoreKeyFile holds the sealed key of the store, if that is encrypted.
func (d Dir) StoreKeyFile() string { return filepath.Join(string(d), StoreKeyName) }

// SetStoreKey replaces the content of [Dir.StoreKeyFile] in one step.
func (d Dir) SetStoreKey(sealed string) error {
	return Replace(d.StoreKeyFile(), []byte(strings.TrimSpace(sealed)+"\n"))
}

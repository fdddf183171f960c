package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sys/cpu"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/seal"
)

// NATS never sees the operator's key. It encrypts with a random store key,
// which lies in the data folder, sealed with the operator's. So a wrong key is
// found out before NATS touches a file, and a rotation replaces one small file.
// NATS's own rotation rewrites each block in place, and a crash would lose one.

var (
	// ErrKeyMissing means that the store is encrypted and no key was given.
	ErrKeyMissing = errors.New("its store is encrypted; set encryption.key or encryption.key_file to the key")
	// ErrKeyWrong means that none of the keys opens the store.
	ErrKeyWrong = errors.New("its store is encrypted with another key; to change keys, give that one as encryption.old_key")
	// ErrNotEncrypted means that a key was given for a store that has none.
	ErrNotEncrypted = errors.New("its store is not encrypted, or its file " + datadir.StoreKeyName + " is lost; " +
		"to encrypt it, run `bridge backup` without the key, then `bridge restore` with the key into a new data_dir")
)

// CheckKeys returns an error unless keys are what the store in a data folder
// needs, which is none if it is not encrypted. The store may be in use.
func CheckKeys(dir string, keys []string) error {
	if _, _, err := unseal(datadir.Dir(dir), keys); err != nil {
		return fmt.Errorf("data folder %s: %w", dir, err)
	}
	return nil
}

// unseal returns the store key, if there is one, and whether its file is
// sealed with the first of keys.
func unseal(dir datadir.Dir, keys []string) (storeKey string, current bool, err error) {
	sealed, err := os.ReadFile(dir.StoreKeyFile())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(dir.Store()); err == nil && len(keys) > 0 {
			return "", false, ErrNotEncrypted
		}
		return "", false, nil
	case err != nil:
		return "", false, err
	case len(keys) == 0:
		return "", false, ErrKeyMissing
	}
	for i, key := range keys {
		storeKey, err := seal.OpenText(string(sealed), key)
		if err == nil {
			return storeKey, i == 0, nil
		}
		if !errors.Is(err, seal.ErrWrongKey) {
			return "", false, fmt.Errorf("%s is damaged: %w", datadir.StoreKeyName, err)
		}
	}
	return "", false, ErrKeyWrong
}

// storeKey returns the key for NATS, or "" for no encryption. It makes one for
// a new store, and leaves it sealed with the first of keys.
func storeKey(dir datadir.Dir, keys []string) (string, error) {
	key, current, err := unseal(dir, keys)
	if err != nil || current || len(keys) == 0 {
		return key, err
	}
	if key == "" {
		key = newStoreKey()
	}
	sealed, err := seal.Text(key, keys[0])
	if err == nil {
		err = dir.SetStoreKey(sealed)
	}
	if err != nil {
		return "", fmt.Errorf("write %s: %w", datadir.StoreKeyName, err)
	}
	return key, nil
}

// aesPrefix starts the key of a store that is encrypted with AES. A store keeps
// its cipher, because NATS would convert each block in place.
const aesPrefix = "aes-"

// newStoreKey chooses AES if the processor has it. After a crash NATS decrypts
// each block four times, which with ChaCha20 is most of the start.
func newStoreKey() string {
	key := rand.Text() + rand.Text()
	if cpu.X86.HasAES || cpu.ARM64.HasAES {
		return aesPrefix + key
	}
	return key
}

func cipherOf(storeKey string) server.StoreCipher {
	if strings.HasPrefix(storeKey, aesPrefix) {
		return server.AES
	}
	return server.ChaCha
}

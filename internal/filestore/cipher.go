package filestore

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/crypto/chacha20"
	"golang.org/x/crypto/chacha20poly1305"
)

// Each block, and each stream's settings, have a random key. Its file holds it
// sealed with a key that is derived from the store's and from the owner's name.
// Settings and the index are sealed in turn. A block is not: it is XORed with
// the XChaCha20 stream of its key, under the nonce that starts the key file.

const (
	nonceSize = chacha20poly1305.NonceSizeX
	// KeyFileSize is the size of every intact key file.
	KeyFileSize = nonceSize + chacha20poly1305.KeySize + chacha20poly1305.Overhead
)

func seal(key, plain []byte) []byte {
	aead, _ := chacha20poly1305.NewX(key) // it refuses only a key of another size
	nonce := random(nonceSize)
	return aead.Seal(nonce, nonce, plain, nil)
}

// unseal returns nil unless sealed is intact and key is its key.
func unseal(key, sealed []byte) []byte {
	aead, err := chacha20poly1305.NewX(key)
	if err != nil || len(sealed) < nonceSize {
		return nil
	}
	plain, _ := aead.Open(nil, sealed[:nonceSize], sealed[nonceSize:], nil)
	return plain
}

func random(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // it never fails
	return data
}

// wrappingKey returns the key that seals the key file of owner.
func (s Stream) wrappingKey(owner string) []byte {
	mac := hmac.New(sha256.New, []byte(s.StoreKey))
	mac.Write([]byte(server.DEFAULT_GLOBAL_ACCOUNT + owner))
	return mac.Sum(nil)
}

func (s Stream) newKeyFile(owner string) []byte {
	return seal(s.wrappingKey(owner), random(chacha20poly1305.KeySize))
}

func (s Stream) blockOwner(number uint32) string { return fmt.Sprintf("%s:%d", s.Name, number) }

func (s Stream) blockKey(number uint32, keyFile []byte) []byte {
	return unseal(s.wrappingKey(s.blockOwner(number)), keyFile)
}

func (s Stream) metaKey(keyFile []byte) []byte { return unseal(s.wrappingKey(s.Name), keyFile) }

// OpensBlockKey reports whether the store's key opens the key file of a block.
func (s Stream) OpensBlockKey(number uint32, keyFile []byte) bool {
	return s.blockKey(number, keyFile) != nil
}

// OpensMetaKey reports whether the store's key opens the key file of the settings.
func (s Stream) OpensMetaKey(keyFile []byte) bool { return s.metaKey(keyFile) != nil }

// crypt encrypts or decrypts a block in place. It reports false, and does
// nothing, if the key file does not open.
func (s Stream) crypt(number uint32, keyFile, data []byte) bool {
	key := s.blockKey(number, keyFile)
	if key == nil {
		return false
	}
	stream, err := chacha20.NewUnauthenticatedCipher(key, keyFile[:nonceSize])
	if err == nil {
		stream.XORKeyStream(data, data)
	}
	return err == nil
}

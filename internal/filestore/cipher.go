package filestore

import (
	"crypto/aes"
	"crypto/cipher"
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
// the key stream of its key, under the nonce that starts the key file.

const keySize, tagSize = 32, 16

// suite is one of NATS's ciphers. Its functions refuse only a wrong size.
type suite struct {
	nonceSize int
	newAEAD   func(key []byte) (cipher.AEAD, error)
	newStream func(key, nonce []byte) (cipher.Stream, error)
}

var suites = map[server.StoreCipher]suite{
	server.ChaCha: {
		nonceSize: chacha20poly1305.NonceSizeX,
		newAEAD:   chacha20poly1305.NewX,
		newStream: func(key, nonce []byte) (cipher.Stream, error) { return chacha20.NewUnauthenticatedCipher(key, nonce) },
	},
	server.AES: {
		nonceSize: aes.BlockSize,
		newAEAD: func(key []byte) (cipher.AEAD, error) {
			block, err := aes.NewCipher(key)
			if err != nil {
				return nil, err
			}
			return cipher.NewGCMWithNonceSize(block, aes.BlockSize)
		},
		newStream: func(key, nonce []byte) (cipher.Stream, error) {
			block, err := aes.NewCipher(key)
			if err != nil {
				return nil, err
			}
			return cipher.NewCTR(block, nonce), nil
		},
	},
}

// suiteOf returns the cipher of a key file, which its size tells.
func suiteOf(keyFile []byte) (suite, bool) {
	for _, candidate := range suites {
		if len(keyFile) == candidate.nonceSize+keySize+tagSize {
			return candidate, true
		}
	}
	return suite{}, false
}

// IsKeyFile reports whether data has the size of an intact key file.
func IsKeyFile(data []byte) bool {
	_, known := suiteOf(data)
	return known
}

// key is a secret with its cipher. The zero value opens nothing.
type key struct {
	suite
	secret []byte
}

func (k key) seal(plain []byte) []byte {
	aead, _ := k.newAEAD(k.secret)
	nonce := random(k.nonceSize)
	return aead.Seal(nonce, nonce, plain, nil)
}

// unseal returns nil unless sealed is intact and k is its key.
func (k key) unseal(sealed []byte) []byte {
	if k.secret == nil || len(sealed) < k.nonceSize {
		return nil
	}
	aead, _ := k.newAEAD(k.secret)
	plain, _ := aead.Open(nil, sealed[:k.nonceSize], sealed[k.nonceSize:], nil)
	return plain
}

func random(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // it never fails
	return data
}

// wrappingKey returns the key that seals the key file of owner.
func (s Stream) wrappingKey(owner string, with suite) key {
	mac := hmac.New(sha256.New, []byte(s.StoreKey))
	mac.Write([]byte(server.DEFAULT_GLOBAL_ACCOUNT + owner))
	return key{with, mac.Sum(nil)}
}

func (s Stream) newKeyFile(owner string) []byte {
	return s.wrappingKey(owner, suites[s.Cipher]).seal(random(keySize))
}

func (s Stream) openKeyFile(owner string, keyFile []byte) key {
	with, known := suiteOf(keyFile)
	if !known {
		return key{}
	}
	return key{with, s.wrappingKey(owner, with).unseal(keyFile)}
}

func (s Stream) blockOwner(number uint32) string { return fmt.Sprintf("%s:%d", s.Name, number) }

func (s Stream) metaKey(keyFile []byte) key { return s.openKeyFile(s.Name, keyFile) }

// OpensBlockKey reports whether the store's key opens the key file of a block.
func (s Stream) OpensBlockKey(number uint32, keyFile []byte) bool {
	return s.openKeyFile(s.blockOwner(number), keyFile).secret != nil
}

// OpensMetaKey reports whether the store's key opens the key file of the settings.
func (s Stream) OpensMetaKey(keyFile []byte) bool { return s.metaKey(keyFile).secret != nil }

// crypt encrypts or decrypts a block in place. It reports false, and does
// nothing, if the key file does not open.
func (s Stream) crypt(number uint32, keyFile, data []byte) bool {
	k := s.openKeyFile(s.blockOwner(number), keyFile)
	if k.secret == nil {
		return false
	}
	stream, _ := k.newStream(k.secret, keyFile[:k.nonceSize])
	stream.XORKeyStream(data, data)
	return true
}

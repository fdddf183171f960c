// Package seal encrypts with an operator's key, in the format of age
// (https://age-encryption.org), so that `age --decrypt` opens the result too.
package seal

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"filippo.io/age"
	"filippo.io/age/armor"

	"github.com/bridge/bridge/internal/textfile"
)

const (
	minKey     = 16
	maxKeyFile = 64 << 10
	// workFactor makes each guess cost 32 MiB of scrypt. Every command that opens
	// a stopped store pays it too.
	workFactor = 15
	// maxWorkFactor, age's own default for writing, bounds what a file can ask for.
	maxWorkFactor = 18
)

// ErrWrongKey means that the data was sealed with another key.
var ErrWrongKey = errors.New("wrong key")

// CheckKey refuses a key that is too short to be safe.
func CheckKey(key string) error {
	if utf8.RuneCountInString(key) < minKey {
		return fmt.Errorf("the key needs %d characters or more; make one with `openssl rand -base64 32`", minKey)
	}
	return nil
}

// ReadKey returns the key in a file, without the white space around it.
func ReadKey(path string) (string, error) {
	text, err := textfile.Read(path, maxKeyFile)
	if err != nil {
		return "", err
	}
	key := strings.TrimSpace(text)
	if err := CheckKey(key); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// Create returns a writer that encrypts to w. The result is whole once it is closed.
func Create(w io.Writer, key string) (io.WriteCloser, error) {
	recipient, err := age.NewScryptRecipient(key)
	if err != nil {
		return nil, err
	}
	recipient.SetWorkFactor(workFactor)
	return age.Encrypt(w, recipient)
}

// Open returns a reader that decrypts r with whichever key fits, or [ErrWrongKey].
func Open(r io.Reader, keys ...string) (io.Reader, error) {
	if len(keys) == 0 {
		return nil, ErrWrongKey
	}
	identities := make([]age.Identity, len(keys))
	for i, key := range keys {
		identity, err := age.NewScryptIdentity(key)
		if err != nil {
			return nil, err
		}
		identity.SetMaxWorkFactor(maxWorkFactor)
		identities[i] = identity
	}
	plain, err := age.Decrypt(r, identities...)
	if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
		return nil, ErrWrongKey
	}
	return plain, err
}

// Text encrypts a short text into lines of ASCII.
func Text(plain, key string) (string, error) {
	var sealed strings.Builder
	lines := armor.NewWriter(&sealed)
	w, err := Create(lines, key)
	if err != nil {
		return "", err
	}
	_, err = io.WriteString(w, plain)
	err = errors.Join(err, w.Close(), lines.Close())
	return sealed.String(), err
}

// OpenText undoes [Text].
func OpenText(sealed, key string) (string, error) {
	r, err := Open(armor.NewReader(strings.NewReader(sealed)), key)
	if err != nil {
		return "", err
	}
	plain, err := io.ReadAll(r)
	return string(plain), err
}

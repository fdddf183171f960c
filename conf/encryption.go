package conf

import (
	"errors"
	"strings"

	"github.com/bridge/bridge/internal/seal"
)

// Encryption holds the key that the embedded store and its backups are
// encrypted with. Without the key they cannot be read.
type Encryption struct {
	// Key has 16 characters or more, and should be random.
	Key string `yaml:"key"`
	// KeyFile is a file that holds the key.
	KeyFile string `yaml:"key_file"`
	// OldKey is the key that is being replaced. It only opens the store and older backups.
	OldKey string `yaml:"old_key"`
	// OldKeyFile is a file that holds the old key.
	OldKeyFile string `yaml:"old_key_file"`
}

// EncryptionKeys returns the key and then any old key, or none. [LoadStore]
// leaves them unread, as a client of a running bridge needs neither.
func (c *Config) EncryptionKeys() ([]string, error) {
	if !c.doc.has("encryption") {
		return nil, nil
	}
	key, err := c.encryptionKey("key", c.Encryption.Key, c.Encryption.KeyFile)
	if !c.doc.has("encryption", "old_key") && !c.doc.has("encryption", "old_key_file") {
		return []string{key}, err
	}
	old, oldErr := c.encryptionKey("old_key", c.Encryption.OldKey, c.Encryption.OldKeyFile)
	return []string{key, old}, errors.Join(err, oldErr)
}

// encryptionKey reads a key that is written under name, or kept in a file.
func (c *Config) encryptionKey(name, text, file string) (key string, err error) {
	at := []string{"encryption", name}
	switch key = strings.TrimSpace(text); {
	case c.doc.has(at...) == c.doc.has("encryption", name+"_file"):
		return "", c.doc.problem(at[:1], "needs either %s or %[1]s_file", name)
	case file != "":
		at[1] += "_file"
		key, err = seal.ReadKey(c.resolve(file))
	case key == "":
		err = errors.New("is empty, or its environment variable is not set")
	default:
		err = seal.CheckKey(key)
	}
	if err != nil {
		return "", c.doc.problem(at, "%v", err)
	}
	return key, nil
}

func (c *Config) checkEncryption() {
	if keys, err := c.EncryptionKeys(); err != nil {
		c.doc.problems = append(c.doc.problems, err)
	} else if len(keys) > 0 {
		// An old key may be anything, so that a store with such a key can get a real one.
		c.refuseStandIn(keys[0], []string{"encryption"})
	}
}

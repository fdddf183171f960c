// Package datadir is the layout of the folder in which the embedded server
// keeps its store, its credentials and its address.
package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Dir is the path of a data folder.
type Dir string

// Credential names a generated secret by its file in the folder.
type Credential string

// NATSToken lets a client into the embedded server.
const NATSToken Credential = "nats.token"

// Create makes the folder if it is missing, and private to the user unless
// its sticky bit marks it as shared.
func (d Dir) Create() error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return fmt.Errorf("create data folder: %w", err)
	}
	// Closing a shared folder such as /tmp would break other programs.
	if info, err := os.Stat(string(d)); err == nil && info.Mode()&fs.ModeSticky != 0 {
		return nil
	}
	// A mounted volume may belong to someone else. What we put in it is private too.
	if err := os.Chmod(string(d), 0o700); err != nil && !errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("make data folder private: %w", err)
	}
	return nil
}

// LockFile is held by the process that has the store open.
func (d Dir) LockFile() string { return filepath.Join(string(d), "lock") }

// Store is the folder that NATS writes to.
func (d Dir) Store() string { return filepath.Join(string(d), "jetstream") }

// SetAside holds a folder for each stream of which a file was found damaged.
func (d Dir) SetAside() string { return filepath.Join(string(d), "set-aside") }

// SparesFile holds a second copy of each stream's settings and keys.
func (d Dir) SparesFile() string { return filepath.Join(string(d), "store.spares") }

// FingerprintFile describes the store's files as the last clean stop left them.
func (d Dir) FingerprintFile() string { return filepath.Join(string(d), "store.fingerprint") }

// DamagedFile exists while a block is known to be damaged and not yet mended.
func (d Dir) DamagedFile() string { return filepath.Join(string(d), "store.damaged") }

// Certificates is the folder for automatic certificates and their account.
func (d Dir) Certificates() string { return filepath.Join(string(d), "tls") }

func (d Dir) addressFile() string { return filepath.Join(string(d), "nats.address") }

// Address returns the host and port of the running embedded server.
func (d Dir) Address() (string, error) { return read(d.addressFile()) }

// SetAddress tells clients where the embedded server listens.
func (d Dir) SetAddress(address string) error {
	return write(d.addressFile(), []byte(address+"\n"), os.Rename)
}

// ClearAddress says that no server listens.
func (d Dir) ClearAddress() { _ = os.Remove(d.addressFile()) }

// Credential returns a secret that [Dir.EnsureCredential] has generated.
func (d Dir) Credential(name Credential) (string, error) {
	return read(filepath.Join(string(d), string(name)))
}

// EnsureCredential returns a secret, and generates it the first time.
func (d Dir) EnsureCredential(name Credential) (string, error) {
	secret, err := d.Credential(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return secret, err
	}
	defer d.HandOver()
	// Linking fails if another process was first, and then its secret stands.
	if err := write(filepath.Join(string(d), string(name)), []byte(rand.Text()+"\n"), os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return d.Credential(name)
}

func read(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text := strings.TrimSpace(string(data))
	if text == "" {
		return "", fmt.Errorf("%s is empty; delete it, and the bridge writes it anew", path)
	}
	return text, nil
}

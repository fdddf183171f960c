// Package conf reads and validates bridge.yaml. Its errors name the line and
// the fix, and never quote a secret.
package conf

import (
	"cmp"
	"errors"
	"net"
	"path/filepath"
	"slices"
	"strconv"
)

// DefaultFile is the config file that commands read unless told otherwise.
const DefaultFile = "bridge.yaml"

// Config is a config file, validated and with its defaults filled in.
// docs/configuration.md describes each key.
type Config struct {
	// Listen is the host and port that senders post to. The default is :8080, or :443 with tls.domains.
	Listen string `yaml:"listen"`
	TLS    TLS    `yaml:"tls"`
	// DataDir holds the embedded server's store and the generated credentials.
	DataDir string `yaml:"data_dir"`
	Admin   Admin  `yaml:"admin"`
	Log     Log    `yaml:"log"`
	NATS    NATS   `yaml:"nats"`
	Stream  Stream `yaml:"stream"`
	// Encryption encrypts the embedded store and its backups.
	Encryption Encryption `yaml:"encryption"`
	// Senders are your own, by name, in the language of the presets.
	Senders map[string]Sender `yaml:"senders"`
	// Sources are by name. A source is one merchant of one sender in one environment.
	Sources map[string]*Source `yaml:"sources"`
	// Consumers are by name. Each hands the events of some sources to a sink.
	Consumers map[string]*Consumer `yaml:"consumers"`

	doc *document
}

// Log configures the log, which goes to standard error.
type Log struct {
	// Level is debug, info, warn or error.
	Level Word `yaml:"level"`
	// Format is text or json. The default is text on a terminal and json elsewhere.
	Format Word `yaml:"format"`
}

// Load reads a config file with all that serving needs, secrets included.
func Load(path string) (*Config, error) {
	c, err := load(path, nil)
	if err != nil {
		return nil, err
	}
	return c, c.doc.result(c.checkStore, c.checkTLS, c.checkAdminToken, c.checkEncryption, c.checkSources, c.checkConsumers)
}

// LoadStore reads only what is needed to reach the store and the admin
// listener, so the senders' secrets need not be at hand. Other sections are
// as written and not validated.
func LoadStore(path string) (*Config, error) {
	c, err := load(path, []string{"data_dir", "admin", "nats", "stream"})
	if err != nil {
		return nil, err
	}
	return c, c.doc.result(c.checkStore)
}

func load(path string, sections []string) (*Config, error) {
	doc, err := readDocument(path, sections)
	if err != nil {
		return nil, err
	}
	c := &Config{doc: doc}
	if err := doc.decode(c); err != nil {
		return nil, err
	}
	c.Listen = c.address(cmp.Or(c.Listen, c.TLS.defaultListen()), "listen")
	c.Admin.Listen = c.address(cmp.Or(c.Admin.Listen, "127.0.0.1:8081"), "admin", "listen")
	c.checkAdmin()
	c.DataDir = c.resolve(cmp.Or(c.DataDir, "bridge-data"))
	c.oneOf(c.Log.Level, []Word{"debug", "info", "warn", "error"}, "log", "level")
	c.oneOf(c.Log.Format, []Word{"text", "json"}, "log", "format")
	return c, nil
}

// File returns the path that the config was read from.
func (c *Config) File() string { return c.doc.path }

// resolve makes a path relative to the config file's folder absolute.
func (c *Config) resolve(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(c.doc.dir, path)
}

func (c *Config) address(value string, key ...string) string {
	_, port, err := net.SplitHostPort(value)
	if _, portErr := strconv.ParseUint(port, 10, 16); errors.Join(err, portErr) != nil {
		c.doc.fail(key, "%q is not a host and port; write it like 127.0.0.1:8080, or :8080 for every interface", value)
	}
	return value
}

func (c *Config) oneOf(value Word, allowed []Word, key ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		c.doc.fail(key, "%q is unknown; use %s", value, choices(allowed))
	}
}

package conf

import (
	"cmp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bridge/bridge/stream"
)

// NATS says where events are stored: in the embedded server, or, if URL is
// set, in an external one.
type NATS struct {
	// Listen is the embedded server's host and port.
	Listen string `yaml:"listen"`
	// URL is the external server's address, or those of a cluster.
	URL List `yaml:"url"`
	// ServerSyncs confirms that every external server has sync_interval: always.
	ServerSyncs Switch `yaml:"server_syncs"`
	// Credentials is the path of a .creds file.
	Credentials string `yaml:"credentials"`
	// NKeyFile is the path of a file with an NKey seed.
	NKeyFile string `yaml:"nkey_file"`
	Token    string `yaml:"token"`
	User     string `yaml:"user"`
	Password string `yaml:"password"`
	// Domain is the JetStream domain.
	Domain string `yaml:"domain"`
	// Namespace gives this installation streams and subjects of its own on an account that others use too.
	Namespace string  `yaml:"namespace"`
	TLS       NATSTLS `yaml:"tls"`

	server stream.Server
}

// NATSTLS names the PEM files for a TLS connection to an external server.
type NATSTLS struct {
	// CAFile replaces the system's certificate authorities.
	CAFile string `yaml:"ca_file"`
	// CertFile and KeyFile are the client's own certificate and key.
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
}

// External reports whether events go to an external server, and how to reach it.
func (n NATS) External() (stream.Server, bool) { return n.server, len(n.URL) > 0 }

// Stream holds the settings of the event stream.
type Stream struct {
	// DedupWindow is how long an identity is answered as a duplicate.
	DedupWindow Duration `yaml:"dedup_window"`
	// MaxBytes is the size at which new events are refused.
	MaxBytes Limit `yaml:"max_bytes"`
	// MaxAge is the age at which events that every consumer has finished are removed.
	MaxAge Duration `yaml:"max_age"`
	// MinFreeDisk is the free space below which the embedded server's disk takes
	// no new events. The default is a tenth of the disk, and at most 1GiB.
	MinFreeDisk Size `yaml:"min_free_disk"`
	// Replicas is the number of copies on a cluster.
	Replicas Count `yaml:"replicas"`
}

// Settings returns what the stream is asked to be.
func (s Stream) Settings() stream.Settings {
	return stream.Settings{DedupWindow: time.Duration(s.DedupWindow), MaxBytes: int64(s.MaxBytes), Replicas: int(s.Replicas)}
}

func (c *Config) checkStore() {
	if c.doc.has("stream", "dedup_window") && time.Duration(c.Stream.DedupWindow) < time.Second {
		c.doc.fail([]string{"stream", "dedup_window"}, "must be 1s or more")
	}
	if c.doc.has("stream", "max_age") && c.Stream.MaxAge == 0 {
		c.doc.fail([]string{"stream", "max_age"}, "must be more than 0; remove it to keep events for ever")
	}
	if c.Stream.Replicas > 5 {
		c.doc.fail([]string{"stream", "replicas"}, "must be from 1 to 5")
	}
	if c.doc.has("nats", "url") {
		c.checkExternal()
		return
	}
	c.NATS.Listen = c.address(cmp.Or(c.NATS.Listen, "127.0.0.1:4222"), "nats", "listen")
	if c.Stream.Replicas > 1 {
		c.doc.fail([]string{"stream", "replicas"}, "the embedded server keeps one copy; set nats.url to a cluster for more")
	}
	for _, key := range []string{"credentials", "nkey_file", "token", "user", "password", "domain", "tls"} {
		if c.doc.has("nats", key) {
			c.doc.fail([]string{"nats", key}, "needs nats.url; the embedded server generates its own credentials in data_dir")
		}
	}
	if c.doc.has("nats", "namespace") {
		c.doc.fail([]string{"nats", "namespace"}, "needs nats.url; the embedded server is this installation's alone, so remove the key")
	}
}

func (c *Config) checkExternal() {
	n := &c.NATS
	if n.server.URL = strings.Join(n.URL, ","); n.server.URL == "" {
		c.doc.fail([]string{"nats", "url"}, "is empty; give the server's address, or remove the key to use the embedded server")
	}
	if n.Listen != "" {
		c.doc.fail([]string{"nats", "listen"}, "is for the embedded server; remove it or nats.url")
	}
	if c.doc.has("stream", "min_free_disk") {
		c.doc.fail([]string{"stream", "min_free_disk"}, "is for the embedded server, as the bridge cannot see another's disk; set stream.max_bytes instead")
	}
	if c.doc.has("encryption") {
		c.doc.fail([]string{"encryption"}, "is for the embedded server; set `key` in the jetstream block of every external server, "+
			"and pass --key-file to `bridge backup` and `bridge restore`")
	}
	if !n.ServerSyncs {
		c.doc.fail([]string{"nats", "url"}, "NATS acknowledges before it syncs to disk unless told otherwise, and a client cannot see which; "+
			"set `sync_interval: always` in the jetstream block of every server, then confirm it here with `server_syncs: true`")
	}
	if c.doc.has("nats", "namespace") {
		var err error
		if n.Namespace, err = stream.ParseNamespace(strings.TrimSpace(n.Namespace)); err != nil {
			c.doc.fail([]string{"nats", "namespace"}, "%v", err)
		}
	}
	n.server.Domain, n.server.Namespace = n.Domain, n.Namespace

	// use keeps an option if it can be applied, which reads the files that it names.
	use := func(key string, option nats.Option, err error) {
		if err == nil {
			err = option(&nats.Options{})
		}
		if err != nil {
			c.doc.fail([]string{"nats", key}, "%v", err)
		}
		n.server.Options = append(n.server.Options, option)
	}
	for key, secret := range map[string]*string{"token": &n.Token, "password": &n.Password} {
		if *secret = strings.TrimSpace(*secret); *secret == "" && c.doc.has("nats", key) {
			c.doc.fail([]string{"nats", key}, "is empty")
		}
	}
	if n.Credentials != "" {
		use("credentials", nats.UserCredentials(c.resolve(n.Credentials)), nil)
	}
	if n.NKeyFile != "" {
		option, err := nats.NkeyOptionFromSeed(c.resolve(n.NKeyFile))
		use("nkey_file", option, err)
	}
	if n.Token != "" {
		use("token", nats.Token(n.Token), nil)
	}
	if n.User != "" {
		use("user", nats.UserInfo(n.User, n.Password), nil)
	}
	if n.TLS.CAFile != "" {
		use("tls", nats.RootCAs(c.resolve(n.TLS.CAFile)), nil)
	}
	if n.TLS.CertFile != "" || n.TLS.KeyFile != "" {
		use("tls", nats.ClientCert(c.resolve(n.TLS.CertFile), c.resolve(n.TLS.KeyFile)), nil)
	}
}

package conf

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/mail"
	"net/url"
	"regexp"
	"strings"

	"github.com/bridge/bridge/internal/textfile"
)

// maxPEMFile is above the size of any bundle of certificates.
const maxPEMFile = 1 << 20

// TLS makes the senders' listener HTTPS. Give cert_file and key_file, or domains.
type TLS struct {
	// CertFile is a PEM certificate with its chain. A renewed one is picked up by itself.
	CertFile string `yaml:"cert_file"`
	// KeyFile is the certificate's PEM private key.
	KeyFile string `yaml:"key_file"`

	// Domains get automatic certificates, under the authority's terms. The
	// authority must reach this listener on their port 443.
	Domains List `yaml:"domains"`
	// Email is your address for the authority's notices.
	Email string `yaml:"email"`
	// CA is the URL of the authority's ACME directory. The default is Let's Encrypt.
	CA string `yaml:"ca"`
	// CAFile has the PEM certificates to trust when talking to a private authority.
	CAFile string `yaml:"ca_file"`
	// HTTPPort is where the domains' port 80 arrives. If it is set, the authority
	// checks there instead of on 443.
	HTTPPort Count `yaml:"http_port"`

	roots *x509.CertPool
}

// Enabled reports whether the listener is HTTPS.
func (t TLS) Enabled() bool { return t.CertFile != "" || len(t.Domains) > 0 }

// Roots returns the certificates in CAFile, or nil for the system's.
func (t TLS) Roots() *x509.CertPool { return t.roots }

// ReadPair reads CertFile and KeyFile as they are now.
func (t TLS) ReadPair() (tls.Certificate, error) {
	chain, chainErr := textfile.Read(t.CertFile, maxPEMFile)
	key, keyErr := textfile.Read(t.KeyFile, maxPEMFile)
	if err := errors.Join(chainErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair([]byte(chain), []byte(key))
	if err == nil && len(pair.Certificate) < strings.Count(chain, "-----BEGIN CERTIFICATE-----") {
		err = errors.New("the chain is cut short or damaged")
	}
	return pair, err
}

func (t TLS) defaultListen() string {
	if len(t.Domains) > 0 {
		return ":443"
	}
	return ":8080"
}

func (c *Config) checkTLS() {
	switch {
	case c.doc.has("tls", "domains"):
		c.checkAutomaticTLS()
	case c.doc.has("tls"):
		c.checkTLSFiles()
	}
}

func (c *Config) checkTLSFiles() {
	t := &c.TLS
	for _, key := range []string{"email", "ca", "ca_file", "http_port"} {
		if c.doc.has("tls", key) {
			c.doc.fail([]string{"tls", key}, "is for automatic certificates, which need domains")
		}
	}
	if t.CertFile == "" || t.KeyFile == "" {
		c.doc.fail([]string{"tls"}, "needs cert_file and key_file, or domains; remove it to serve plain HTTP")
		return
	}
	t.CertFile, t.KeyFile = c.resolve(t.CertFile), c.resolve(t.KeyFile)
	if _, err := t.ReadPair(); err != nil {
		c.doc.fail([]string{"tls", "cert_file"}, "cannot be used with key_file: %v", err)
	}
}

var hostName = regexp.MustCompile(`^([\pL\pN]([\pL\pM\pN-]*[\pL\pM\pN])?\.)*\pL[\pL\pM\pN-]*$`)

func (c *Config) checkAutomaticTLS() {
	t := &c.TLS
	fail := func(key, format string, args ...any) { c.doc.fail([]string{"tls", key}, format, args...) }
	if t.CertFile != "" || t.KeyFile != "" {
		fail("domains", "give domains, or cert_file and key_file, not both")
	}
	if len(t.Domains) == 0 {
		fail("domains", "is empty; name the host that senders post to")
	}
	for i, domain := range t.Domains {
		if t.Domains[i] = strings.ToLower(strings.TrimSuffix(domain, ".")); !hostName.MatchString(t.Domains[i]) {
			fail("domains", "%q is not a host name; write it like hooks.example.com, with no scheme, port or *", domain)
		}
	}
	if address, err := mail.ParseAddress(t.Email); err == nil {
		t.Email = address.Address
	} else if t.Email != "" {
		fail("email", "%q is not an email address", t.Email)
	}
	// An empty value must not fall back to a public authority, which publishes every name.
	if ca, err := url.Parse(t.CA); c.doc.has("tls", "ca") && (err != nil || ca.Scheme != "https" || ca.Host == "") {
		fail("ca", "must be the https:// URL of an ACME directory")
	}
	if t.HTTPPort > 65535 {
		fail("http_port", "must be a port from 1 to 65535")
	}
	if t.CAFile != "" {
		t.roots = x509.NewCertPool()
		if text, err := textfile.Read(c.resolve(t.CAFile), maxPEMFile); err != nil {
			fail("ca_file", "%v", err)
		} else if !t.roots.AppendCertsFromPEM([]byte(text)) {
			fail("ca_file", "%s has no PEM certificate", t.CAFile)
		}
	}
}

package rig

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Pair is a self-signed certificate for 127.0.0.1 and its key, in PEM.
type Pair struct{ Cert, Key string }

// NewPair returns a pair that is valid until expiry.
func NewPair(t testing.TB, expiry time.Time) Pair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: expiry, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = rand.Text()
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return Pair{encode("CERTIFICATE", cert), encode("PRIVATE KEY", private)}
}

// Client returns a client that trusts only the given PEM certificates, expects
// the server to have a name unless that is empty, and keeps no connection.
func Client(trusted, name string) *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(trusted))
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: name}, ForceAttemptHTTP2: true, DisableKeepAlives: true,
	}}
}

// Pebble is an ACME authority on loopback, to which every name is 127.0.0.1.
type Pebble struct {
	*Process
	// Directory and CAFile are the values for tls.ca and tls.ca_file.
	Directory, CAFile string
	// Root is the PEM certificate that its certificates lead to.
	Root string
}

// PebbleOptions describe an authority.
type PebbleOptions struct {
	// TLS and HTTP are the addresses that stand for ports 443 and 80. If one is
	// empty, nothing answers there.
	TLS, HTTP string
	// Validity is the life of a certificate.
	Validity time.Duration
}

// StartPebble runs an authority and its DNS server until the test ends.
func StartPebble(t testing.TB, opts PebbleOptions) *Pebble {
	t.Helper()
	Need(t, "pebble", "pebble-challtestsrv")
	dir, api, management, dns := t.TempDir(), FreeAddress(), FreeAddress(), FreeAddress()
	port := func(address string) string {
		if address == "" {
			address = FreeAddress()
		}
		_, port, _ := net.SplitHostPort(address)
		return port
	}
	own := NewPair(t, time.Now().Add(time.Hour))
	config := fmt.Sprintf(`{"pebble": {"listenAddress": %q, "managementListenAddress": %q, "certificate": "cert.pem", "privateKey": "key.pem",
		"tlsPort": %s, "httpPort": %s, "certificateValidityPeriod": %.0f}}`, api, management, port(opts.TLS), port(opts.HTTP), opts.Validity.Seconds())
	for name, content := range map[string]string{"cert.pem": own.Cert, "key.pem": own.Key, "pebble.json": config} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	start := func(program string, args ...string) *Process {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = dir, []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0"}
		process, err := Start(cmd)
		require.NoError(t, err)
		t.Cleanup(process.Kill)
		return process
	}
	start("pebble-challtestsrv", "-dns01", dns, "-management", FreeAddress(), "-defaultIPv6=", "-http01=", "-https01=", "-tlsalpn01=")
	p := &Pebble{
		Process:   start("pebble", "-config", "pebble.json", "-dnsserver", dns),
		Directory: "https://" + api + "/dir", CAFile: filepath.Join(dir, "cert.pem"),
	}
	require.NoError(t, Until(t.Context(), func() (err error) {
		if err = accepts(t.Context(), dns, api); err == nil {
			p.Root, err = get(Client(own.Cert, ""), "https://"+management+"/roots/0")
		}
		return err
	}))
	return p
}

func accepts(ctx context.Context, addresses ...string) error {
	for _, address := range addresses {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		_ = conn.Close()
	}
	return nil
}

func get(client *http.Client, url string) (string, error) {
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

package tests

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/tests/rig"
)

// postTLS posts to the funds source over HTTPS, and fails unless the status is want.
func (s *site) postTLS(client *http.Client, body []byte, want int) error {
	request, err := http.NewRequest(http.MethodPost, "https://"+s.listen+"/webhooks/funds", bytes.NewReader(body))
	require.NoError(s.t, err)
	request.Header = sixMM.Sign(body, time.Now())
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return differs(response.StatusCode, want)
}

func TestCertificateFilesAreRenewedWithoutASignal(t *testing.T) {
	t.Parallel()
	expiry := time.Now().Add(2 * time.Hour)
	old, renewed := rig.NewPair(t, time.Now().Add(time.Hour)), rig.NewPair(t, expiry)
	s := newSite(t, embeddedNATS+fundsSource+"tls: {cert_file: cert.pem, key_file: key.pem}")
	s.write("cert.pem", old.Cert)
	s.write("key.pem", old.Key)
	server := s.serve()

	require.NoError(t, s.postTLS(rig.Client(old.Cert, ""), order(1), http.StatusOK))
	require.NoError(t, s.postTLS(rig.Client(old.Cert, ""), standin.FundsEvent{FailReason: strings.Repeat("x", 9<<20)}.Body(), http.StatusRequestEntityTooLarge))
	require.NotContains(t, s.sendFunds(order(2)), "200", "plain HTTP")
	require.Contains(t, s.run("send", "funds"), "RECEIVED")
	require.Contains(t, s.fail("send", "funds", "--url", "https://"+s.listen), "certificate")
	_, err := server.WaitLine(t.Context(), "the TLS handshake failed: remote error: tls: bad certificate")
	require.NoError(t, err)

	s.write("cert.pem", renewed.Cert)
	_, err = server.WaitLine(t.Context(), "keeping the old certificate")
	require.NoError(t, err)
	require.NoError(t, s.postTLS(rig.Client(old.Cert, ""), order(3), http.StatusOK))
	s.write("key.pem", renewed.Key)
	eventually(t, func() error { return s.postTLS(rig.Client(renewed.Cert, ""), order(4), http.StatusOK) })
	s.expectMetrics(figures{`bridge_certificate_expiry_timestamp_seconds{name="cert.pem"}`: float64(expiry.Unix())})
	require.Len(t, s.events(), 4)
}

const quarter = 90 * 24 * time.Hour

func automaticTLS(pebble *rig.Pebble, more string) string {
	return fmt.Sprintf("tls: {domains: [hooks.test, in.test], email: ops@example.com, ca: %q, ca_file: %q, %s}\n", pebble.Directory, pebble.CAFile, more)
}

func TestAutomaticCertificatesOutliveARestartAndTheAuthority(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	pebble := rig.StartPebble(t, rig.PebbleOptions{TLS: s.listen, Validity: quarter})
	// With an external NATS nothing else has made the data folder.
	s.configure(externalNATS(startNATS(t, rig.NATSOptions{}).URL()) + fundsSource + automaticTLS(pebble, ""))
	serve := func() *rig.Receiver {
		server := s.serve()
		for _, name := range []string{"hooks.test", "in.test"} {
			eventually(t, func() error { return s.postTLS(rig.Client(pebble.Root, name), order(1), http.StatusOK) })
		}
		return server
	}

	server := serve()
	require.Contains(t, server.Output(), "certificate obtained")
	require.Contains(t, s.run("send", "funds"), "RECEIVED")
	require.Error(t, s.postTLS(rig.Client(pebble.Root, "other.test"), order(2), http.StatusOK))
	require.InDelta(t, time.Now().Add(quarter).Unix(), s.scrape()[`bridge_certificate_expiry_timestamp_seconds{name="in.test"}`], 3600)
	keys, err := filepath.Glob(filepath.Join(s.dir, "bridge-data/tls/certificates/*/*/*.key"))
	require.NoError(t, err)
	require.Len(t, keys, 2)
	info, err := os.Stat(keys[0])
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())

	require.NoError(t, server.Stop())
	pebble.Kill()
	serve()
}

func TestAutomaticCertificatesOverPort80(t *testing.T) {
	t.Parallel()
	plain := rig.FreeAddress()
	_, port, _ := net.SplitHostPort(plain)
	pebble := rig.StartPebble(t, rig.PebbleOptions{HTTP: plain, Validity: quarter})
	s := newSite(t, embeddedNATS+fundsSource+automaticTLS(pebble, "http_port: "+port))
	s.serve()
	eventually(t, func() error { return s.postTLS(rig.Client(pebble.Root, "hooks.test"), order(1), http.StatusOK) })
}

func TestAFailedChallengeIsExplained(t *testing.T) {
	t.Parallel()
	pebble := rig.StartPebble(t, rig.PebbleOptions{Validity: quarter})
	s := newSite(t, embeddedNATS+fundsSource+automaticTLS(pebble, ""))
	server := s.serve()
	require.Contains(t, server.Output(), "connects to port 443")
	line, err := server.WaitLine(t.Context(), "will retry")
	require.NoError(t, err)
	require.Contains(t, line, "Failed to connect")
	s.expectMetrics(figures{`bridge_certificate_expiry_timestamp_seconds{name="hooks.test"}`: 0})
	require.NoError(t, server.Stop())
}

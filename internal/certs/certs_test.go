package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/tests/rig"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}

func TestAHalfWrittenRenewalKeepsTheOldPair(t *testing.T) {
	t.Parallel()
	oldEnd := time.Now().Add(time.Hour).Truncate(time.Second).UTC()
	newEnd := oldEnd.Add(time.Hour)
	old, renewed, issuer := rig.NewPair(t, oldEnd), rig.NewPair(t, newEnd), rig.NewPair(t, newEnd)
	config := conf.TLS{CertFile: filepath.Join(t.TempDir(), "cert.pem"), KeyFile: filepath.Join(t.TempDir(), "key.pem")}
	write(t, config.CertFile, old.Cert)
	write(t, config.KeyFile, old.Key)
	var log bytes.Buffer
	keeper, err := FromFiles(config, zerolog.New(&log))
	require.NoError(t, err)
	served := func(cert, key string) time.Time {
		write(t, config.CertFile, cert)
		write(t, config.KeyFile, key)
		keeper.(*files).refresh()
		pair, err := keeper.TLSConfig().GetCertificate(nil)
		require.NoError(t, err)
		require.Equal(t, map[string]time.Time{"cert.pem": pair.Leaf.NotAfter}, keeper.Expiries())
		return pair.Leaf.NotAfter
	}

	require.Equal(t, oldEnd, served(renewed.Cert, old.Key))
	require.Equal(t, oldEnd, served(renewed.Cert, old.Key))
	require.Equal(t, 1, strings.Count(log.String(), "keeping the old certificate"), "one complaint for one fault")
	require.Equal(t, oldEnd, served(old.Cert, renewed.Key))
	require.Equal(t, oldEnd, served("", renewed.Key))
	require.Equal(t, oldEnd, served(renewed.Cert[:100], renewed.Key))
	require.Equal(t, oldEnd, served(renewed.Cert+issuer.Cert[:100], renewed.Key))
	require.Equal(t, newEnd, served("\ufeff"+strings.ReplaceAll(renewed.Cert+issuer.Cert, "\n", "\r\n"), renewed.Key))

	expired := rig.NewPair(t, time.Now().Add(-time.Hour))
	served(expired.Cert, expired.Key)
	require.Contains(t, log.String(), "has expired")
}

func TestAutomaticCertificatesAreRenewedWhileServing(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	// A certificate is due once it has less than five checks to live.
	pebble := rig.StartPebble(t, rig.PebbleOptions{TLS: listener.Addr().String(), Validity: 4 * time.Second})
	file := filepath.Join(t.TempDir(), conf.DefaultFile)
	write(t, file, fmt.Sprintf("tls: {domains: hooks.test, ca: %q, ca_file: %q}\nsources: {a: {sender: 6mm, secrets: s, merchant: 1}}", pebble.Directory, pebble.CAFile))
	config, err := conf.Load(file)
	require.NoError(t, err)

	keeper := FromACME(config.TLS, ACMEOptions{Dir: t.TempDir(), Listener: listener.Addr().(*net.TCPAddr), RenewCheck: 500 * time.Millisecond})
	require.Equal(t, map[string]time.Time{"hooks.test": {}}, keeper.Expiries())
	server := &http.Server{Handler: http.NotFoundHandler()}
	go func() { _ = server.Serve(tls.NewListener(listener, keeper.TLSConfig())) }()
	defer server.Close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go keeper.Run(ctx)

	serials := map[string]bool{}
	require.NoError(t, rig.Until(ctx, func() error {
		response, err := rig.Client(pebble.Root, "hooks.test").Get("https://" + listener.Addr().String())
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if serials[response.TLS.PeerCertificates[0].SerialNumber.String()] = true; len(serials) < 2 {
			return errors.New("not renewed")
		}
		return nil
	}))
}

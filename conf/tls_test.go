package conf_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/tests/rig"
)

const oneSource = "\nsources: {funds: {sender: 6mm, merchant: 16, secrets: s}}\n"

func TestDomainsListenOn443(t *testing.T) {
	c, err := conf.Load(write(t, "tls: {domains: [Hooks.Example.com., bücher.example], email: Ops <ops@example.com>}"+oneSource))
	require.NoError(t, err)
	require.Equal(t, ":443", c.Listen)
	require.Equal(t, conf.List{"hooks.example.com", "bücher.example"}, c.TLS.Domains)
	require.Equal(t, "ops@example.com", c.TLS.Email)
}

func TestTLSMistakes(t *testing.T) {
	one, other := rig.NewPair(t, time.Now()), rig.NewPair(t, time.Now())
	for tls, want := range map[string]string{
		"":                                     "tls: needs cert_file and key_file, or domains",
		"{cert_file: cert}":                    "tls: needs cert_file and key_file",
		"{cert_file: cert, key_file: missing}": "missing: no such file",
		"{cert_file: cert, key_file: other}":   "private key does not match",
		"{cert_file: key, key_file: cert}":     "switched",
		"{cert_file: cert, key_file: key, email: a@b.c}": "tls.email: is for automatic certificates",
		"{cert_file: cert, key_file: key, domains: a.b}": "not both",
		"{domains: []}":                        "tls.domains: is empty",
		"{domains: 'https://a.b'}":             "not a host name",
		"{domains: 'a.b:443'}":                 "not a host name",
		"{domains: '*.a.b'}":                   "not a host name",
		"{domains: 192.0.2.1}":                 "not a host name",
		"{domains: a.b, email: ops}":           "not an email address",
		"{domains: a.b, ca: ''}":               "tls.ca: must be the https:// URL",
		"{domains: a.b, ca: 'http://ca.test'}": "tls.ca: must be the https:// URL",
		"{domains: a.b, ca_file: key}":         "has no PEM certificate",
		"{domains: a.b, http_port: 70000}":     "must be a port",
	} {
		_, err := conf.Load(write(t, "tls: "+tls+oneSource, "cert", one.Cert, "key", one.Key, "other", other.Key))
		require.ErrorContains(t, err, "bridge.yaml:1: tls", tls)
		require.ErrorContains(t, err, want, tls)
	}
}

func TestReloadNamesAndKeepsWhatNeedsARestart(t *testing.T) {
	const external = "nats: {url: 'nats://127.0.0.1:1', server_syncs: true, token: t}\n"
	file := write(t, external+oneSource)
	running, err := conf.Load(file)
	require.NoError(t, err)
	_, needRestart, err := running.Reload()
	require.NoError(t, err)
	require.Empty(t, needRestart)

	require.NoError(t, os.WriteFile(file, []byte(external+"listen: ':1'\nlog: {level: debug, format: json}\nstream: {max_bytes: 1GB}\n"+
		"sources: {other: {sender: 6mm, merchant: 16, secrets: s}}"), 0o600))
	next, needRestart, err := running.Reload()
	require.NoError(t, err)
	require.Equal(t, []string{"listen", "log.format", "stream.max_bytes"}, needRestart)
	require.Equal(t, running.Listen, next.Listen)
	require.Equal(t, conf.Log{Level: "debug"}, next.Log)
	require.Equal(t, []string{"other"}, next.SourceNames())
}

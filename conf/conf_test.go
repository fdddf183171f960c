package conf_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/senders"
	"github.com/bridge/bridge/stream"
)

// write puts files in a new folder and returns the path of the config.
func write(t *testing.T, config string, namesAndContents ...string) string {
	t.Helper()
	dir := t.TempDir()
	files := append(namesAndContents, conf.DefaultFile, config)
	for i := 0; i < len(files); i += 2 {
		require.NoError(t, os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600))
	}
	return filepath.Join(dir, conf.DefaultFile)
}

const funds = "sources:\n  funds:\n    sender: 6mm\n    merchant: 16\n"

func TestDefaults(t *testing.T) {
	file := write(t, funds+"    secrets: [s]")
	c, err := conf.Load(file)
	require.NoError(t, err)
	require.Equal(t, []string{":8080", "127.0.0.1:8081", "127.0.0.1:4222"}, []string{c.Listen, c.Admin.Listen, c.NATS.Listen})
	require.Equal(t, filepath.Join(filepath.Dir(file), "bridge-data"), c.DataDir)
	require.Equal(t, stream.Settings{}, c.Stream.Settings())
	routing, err := c.Routes(conf.LargestBody)
	require.NoError(t, err)
	require.Equal(t, 8<<20, routing.Endpoints["/webhooks/funds"].MaxBody())
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Setenv("SECRET", "a: [b] #c ${D}\n")
	t.Setenv("WINDOW", "4d")
	const config = `---
stream: {dedup_window: "${WINDOW}", max_bytes: 1.5 GiB}
sources:
  007: &first
    sender: 6MM
    merchant: 016
    path: [/old/, /new%20path]
    secrets: &secrets ["${SECRET}", 1e5, 0x10, "a$${X}"]
  sim:
    <<: *first
    environment: SIMULATED
  other: {sender: 6mm, merchant: 1152921506151679042, secrets: *secrets}
`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(config)
	require.NoError(t, err)
	for _, text := range []string{config, "\ufeff" + strings.ReplaceAll(config, "\n", "\r\n"), utf16} {
		c, err := conf.Load(write(t, text))
		require.NoError(t, err)
		require.Equal(t, stream.Settings{DedupWindow: 96 * time.Hour, MaxBytes: 3 << 29}, c.Stream.Settings())
		require.Equal(t, []string{"007", "sim", "other"}, c.SourceNames())
		require.Equal(t, "016", c.Sources["sim"].Merchant)
		require.Equal(t, "1152921506151679042", c.Sources["other"].Merchant)
		require.Equal(t, conf.List{"a: [b] #c ${D}", "1e5", "0x10", "a${X}"}, c.Sources["other"].Secrets)
		routing, err := c.Routes(conf.LargestBody)
		require.NoError(t, err)
		require.Len(t, routing.Endpoints["/old"].Sources(), 2)
		require.Len(t, routing.Endpoints["/new path"].Sources(), 2)
	}
}

func TestErrorsNameTheLineAndTheFix(t *testing.T) {
	t.Setenv("EMPTY", "")
	const valid = funds + "    secrets: [hunter2]\n"
	for config, want := range map[string]string{
		"":                                             `:1: sources: needs at least one source`,
		valid + "    secret: hunter2":                  `:6: sources.funds.secret: unknown key; use .*secrets`,
		valid + "Listen: :80":                          `:6: Listen: unknown key; use .*listen`,
		valid + "listen: 8080":                         `:6: listen: "8080" is not a host and port`,
		valid + "listen: [a]":                          `:6: listen.*must be a single value`,
		valid + "nats: text":                           `:6: nats: .*a block of keys`,
		valid + "\tpath: /x":                           `:6: YAML is indented with spaces`,
		valid + "    merchant: 17":                     `:6: .*already defined`,
		valid + "---\nlisten: :80":                     `:7: a second YAML document`,
		valid + "    tolerance: 300":                   `:6: sources.funds.tolerance: "300" is not a duration`,
		valid + "    max_body: 1,5MB":                  `:6: sources.funds.max_body: "1,5MB" is not a size`,
		valid + "    max_body: 1GiB":                   `:6: sources.funds.max_body: the store takes at most 31 MiB`,
		valid + "    path: https://x/hunter2":          `:6: sources.funds.path: must be only the path`,
		valid + "    on_conflict: merge":               `:6: .*use record, reject or ignore`,
		valid + "stream: {dedup_window: 0s}":           `:6: stream.dedup_window: must be 1s or more`,
		valid + "stream: {replicas: 3}":                `:6: stream.replicas: the embedded server keeps one copy`,
		valid + "nats: {url: 'nats://127.0.0.1:1'}":    `:6: nats.url: .*sync_interval: always.*server_syncs: true`,
		valid + "nats: {token: hunter2}":               `:6: nats.token: needs nats.url`,
		valid + "nats: {url: x, credentials: missing}": `:6: nats.credentials: .*no such file`,
		valid + "  twin: {sender: 6mm, merchant: 16, secrets: s, path: /webhooks/funds}": `:6: sources.twin.path: .*merchant`,
		valid + "  a.b: {sender: 6mm, merchant: 16, secrets: s}":                         `:6: sources.a.b: a name has`,
		valid + "  x: {sender: nobody}":                                                  `:6: sources.x.sender: "nobody" is not a known sender.*6mm`,
		valid + "  x: {sender: confirmo}":                                                `:6: sources.x.path: is required`,
		valid + "  x: {sender: 6mm, secrets: s}":                                         `:6: sources.x.merchant: `,
		funds:                                                                            `:2: sources.funds.secrets: `,
		funds + `    secrets: ["${UNSET}"]`:                                              `:5: sources.funds.secrets.0: the environment variable UNSET is not set`,
		funds + `    secrets: [${EMPTY}]`:                                                `:5: .*put a variable in quotes`,
		funds + `    secrets: [hunter2, "${EMPTY}"]`:                                     `:5: sources.funds.secrets: .*empty`,
		funds + "    secret_files: blank":                                                `:5: sources.funds.secret_files: blank is empty`,
		funds + "    secret_files: missing":                                              `:5: sources.funds.secret_files: .*no such file`,
	} {
		_, err := conf.Load(write(t, config, "blank", " \n"))
		require.Error(t, err, config)
		assert.Regexp(t, `bridge\.yaml`+want, err.Error())
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestSecretFileSignsLikeItsCleanText(t *testing.T) {
	for _, content := range []string{"s3cret\n", "\ufeffs3cret\r\n"} {
		c, err := conf.Load(write(t, funds+"    secret_files: [key]", "key", content))
		require.NoError(t, err)
		routing, err := c.Routes(conf.LargestBody)
		require.NoError(t, err)
		body, now := standin.FundsEvent{}.Body(), time.Now()
		request := senders.Request{Method: "POST", Header: standin.SixMM{Secret: "s3cret"}.Sign(body, now), Body: body, ReceivedAt: now}
		require.Len(t, routing.Endpoints["/webhooks/funds"].Check(t.Context(), request).Events, 1)
	}
}

func TestLoadStoreNeedsNoSenderSecrets(t *testing.T) {
	c, err := conf.LoadStore(write(t, "data_dir: /srv/events\n"+funds+"    max_body: ${UNSET}\n    secrets: ['${UNSET}']"))
	require.NoError(t, err)
	require.Equal(t, "/srv/events", c.DataDir)
	_, err = conf.LoadStore(write(t, "data_dir: ${UNSET}"))
	require.ErrorContains(t, err, "UNSET is not set")
}

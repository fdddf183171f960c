package conf_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/conf"
)

func loadText(t *testing.T, text string) (*conf.Config, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), conf.DefaultFile)
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return conf.Load(file)
}

func TestNamespace(t *testing.T) {
	t.Parallel()
	const sources = "sources: {funds: {sender: 6mm, merchant: 16, secrets: [secret]}}\n"
	external := func(namespace string) string {
		return sources + "nats: {url: nats://nats.internal, server_syncs: true, namespace: " + namespace + "}"
	}
	for written, want := range map[string]string{"Live_EU-1": "live_eu-1", "007": "007", "no": "no", `" live\n"`: "live"} {
		config, err := loadText(t, external(written))
		require.NoError(t, err)
		server, _ := config.NATS.External()
		require.Equal(t, want, server.Namespace)
	}
	for text, want := range map[string]string{
		external(`""`):                      "is not a namespace",
		external("live.eu"):                 "is not a namespace",
		external("Webhooks"):                "choose another word",
		sources + "nats: {namespace: live}": "needs nats.url",
	} {
		_, err := loadText(t, text)
		require.ErrorContains(t, err, "nats.namespace")
		require.ErrorContains(t, err, want)
	}
}

func TestSourceSecretsAreSharedSecretsAndSecretPaths(t *testing.T) {
	t.Parallel()
	config, err := loadText(t, `sources:
  funds: {sender: 6mm, merchant: 16, secrets: [" old ", new], path: /not/secret}
  standard: {sender: standard-webhooks, secrets: [whsec_c2VjcmV0]}
  subscriptions: {sender: confirmo, path: [/a%20long/word/, /another]}
  keyed: {sender: standard-webhooks, jwks_url: "https://sender.example/keys"}
`)
	require.NoError(t, err)
	require.Equal(t, map[string][]string{
		"funds": {"old", "new"}, "standard": {"c2VjcmV0"}, "subscriptions": {"/a long/word", "/another"},
	}, config.SourceSecrets())
}

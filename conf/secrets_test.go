package conf_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/conf"
)

const goodSecret = "f3a9c1d07be24c58a1d6e09b"

func TestWhatOnlyStandsForASecretIsRefused(t *testing.T) {
	t.Setenv("SHOP_SECRET", goodSecret)
	t.Setenv("ShopSecret", goodSecret)
	for _, text := range []string{
		"$SHOP_SECRET", "$UNSET", "$shop_secret", "$ShopSecret", "SHOP_SECRET", "${SHOP_SECRET}", "${SHOP_SECRET:-x}", "$(SHOP_SECRET)", "%SHOP_SECRET%",
		"$env:SHOP_SECRET", "{{ vault_secret }}", "${{ secrets.SHOP }}", "<%= ENV['SHOP'] %>", "#{Shop}#", "{env:SHOP}", "process.env.SHOP",
		"op://shop/hooks/secret", `"$SHOP_SECRET"`, "${SHOP_SECRET", "whsec_$SHOP_SECRET", "whsec_...", "<your signing secret>", "replace-with-a-long-random-word",
	} {
		t.Setenv("HOLDS_IT", text)
		for _, setting := range []string{`secrets: ["${HOLDS_IT}"]`, "secret_files: key", "secrets: '" + strings.NewReplacer("${", "$${", "'", "''").Replace(text) + "'"} {
			_, err := conf.Load(write(t, funds+"    "+setting, "key", text+"\n"))
			require.Error(t, err, text)
			assert.Regexp(t, `:5: sources.funds.secret\w+: is a (variable|placeholder)`, err.Error(), text)
			assert.NotContains(t, err.Error(), text)
		}
	}
}

func TestEveryKindOfSecretIsChecked(t *testing.T) {
	const valid = funds + "    secrets: " + goodSecret + "\n"
	const sink = valid + "consumers: {c: {sources: funds, mode: every, http: {url: 'http://127.0.0.1:1', %s}}}"
	for config, key := range map[string]string{
		valid + "admin: {token: $TOKEN}":                                                 "admin.token",
		valid + "encryption: {key: $BRIDGE_ENCRYPTION_KEY}":                              "encryption",
		valid + "  c: {sender: confirmo, path: /c/$TOKEN/}":                              "sources.c.path",
		valid + "  c: {sender: confirmo, path: /c/replace-with-a-long-random-text}":      "sources.c.path",
		valid + "  m: {sender: meta, secrets: " + goodSecret + ", verify_token: $TOKEN}": "sources.m.verify_token",
		fmt.Sprintf(sink, "secret: $APP_SECRET"):                                         "consumers.c.http.secret",
		fmt.Sprintf(sink, "headers: {Authorization: Bearer $TOKEN}"):                     "consumers.c.http.headers.Authorization",
	} {
		_, err := conf.Load(write(t, config))
		assert.ErrorContains(t, err, ":6: "+key+": is a ", config)
	}
	_, err := conf.Load(write(t, valid+"encryption: {key: "+goodSecret+", old_key: $BRIDGE_ENCRYPTION_KEY}"))
	require.NoError(t, err, "a store with such a key must still open")
	_, err = conf.Load(write(t, fmt.Sprintf(sink, "headers: {X-Route: '/orders/{id}'}")))
	require.NoError(t, err)
}

func TestSlipsInASecretAreNamed(t *testing.T) {
	for secret, want := range map[string]string{
		goodSecret:                       "",
		"$aact_YTU5YTE0M2M2N2I4MTliNzk0": "",
		"p$A{b}%c%$D#e<f>-" + goodSecret: "",
		"QUJDREVGR0hJSktMTU5PUFFSUw==":   "",
		"$k9x2mq7vbn4rt8wz1pl5":          "",
		"%Kx9fT2mQ7vLp4Zr8Wn3%":          "",
		"{Kx9fT2mQ7vLp4Zr8Wn3}":          "",
		"your-webhook-secret-here":       "looks like an example",
		goodSecret + " # prod":           "ends in a comment",
		"whsec_hunter2":                  "is short",
		`"` + goodSecret + `"`:           "has quotes",
		"SHOP_SECRET=" + goodSecret:      "starts with NAME=",
		"whsec_********************4c58": "looks masked",
		"sk_live_" + goodSecret:          "looks like an API key",
		"whsec_whsec_" + goodSecret:      "has its prefix twice",
		goodSecret + "\n" + goodSecret:   "has several lines",
		"f3a9\u200b" + goodSecret:        "has an invisible character",
	} {
		c, err := conf.Load(write(t, funds+"    secret_files: key", "key", secret))
		require.NoError(t, err, secret)
		if warning := errors.Join(c.Warnings()...); want == "" {
			assert.NoError(t, warning, secret)
		} else if assert.ErrorContains(t, warning, ":5: sources.funds.secret_files: "+want) {
			assert.NotContains(t, warning.Error(), secret)
		}
	}
	for path, warnings := range map[string]int{"/webhooks/confirmo/shop": 1, "/c/" + goodSecret: 0} {
		c, err := conf.Load(write(t, "sources: {c: {sender: confirmo, path: "+path+"}}"))
		require.NoError(t, err)
		assert.Len(t, c.Warnings(), warnings, path)
	}
}

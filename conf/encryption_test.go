package conf_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/conf"
)

func TestEncryptionKeys(t *testing.T) {
	const source = funds + "    secrets: [s]\n"
	t.Setenv("KEY", "sixteen letters!\n")
	c, err := conf.Load(write(t, source+"encryption: {key: '${KEY}', old_key_file: old}", "old", "\ufeffthe key from before\r\n"))
	require.NoError(t, err)
	keys, err := c.EncryptionKeys()
	require.NoError(t, err)
	require.Equal(t, []string{"sixteen letters!", "the key from before"}, keys)

	for config, problem := range map[string]string{
		"encryption:":                                   "needs either key or key_file",
		"encryption: {key: hunter2}":                    "needs 16 characters or more",
		"encryption: {key_file: short}":                 "needs 16 characters or more",
		"encryption: {key_file: missing}":               "encryption.key_file: open",
		"encryption: {key: ''}":                         "is empty",
		"encryption: {key: '${KEY}', key_file: short}":  "needs either key or key_file",
		"encryption: {old_key: '${KEY}'}":               "needs either key or key_file",
		"encryption: {key: '${KEY}'}\nnats: {url: h}":   "is for the embedded server",
		"stream: {min_free_disk: 1GiB}\nnats: {url: h}": "is for the embedded server",
		"stream: {max_age: 0s}":                         "must be more than 0",
	} {
		_, err := conf.Load(write(t, source+config, "short", "hunter2"))
		require.ErrorContains(t, err, problem, config)
		require.NotContains(t, err.Error(), "hunter2")
	}

	// A client of a running bridge needs no key, and whoever does is told.
	c, err = conf.LoadStore(write(t, "encryption: {key: '${UNSET_KEY}'}"))
	require.NoError(t, err)
	_, err = c.EncryptionKeys()
	require.ErrorContains(t, err, "variable is not set")
}

package conf_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/conf"
)

func TestVariablesTakeDefaultsAsInAShell(t *testing.T) {
	t.Setenv("SET", "a")
	t.Setenv("EMPTY", "")
	t.Setenv("with-hyphens", "c")
	load := func(text string) (*conf.Config, error) { return conf.LoadStore(write(t, "data_dir: '/"+text+"'")) }
	for text, want := range map[string]string{
		"${SET:-b}": "a", "${UNSET:-b}": "b", "${EMPTY:-b}": "b", "${with-hyphens}": "c", "${EMPTY}": "", "${UNSET:-}": "",
		"${UNSET:-${SET}}/${SET}": "a/a", "${UNSET:-${EMPTY:-b:c}}": "b:c", "${SET:?why}": "a", "$${SET:-b}": "${SET:-b}",
	} {
		c, err := load(text)
		require.NoError(t, err, text)
		assert.Equal(t, "/"+want, c.DataDir, text)
	}
	for text, want := range map[string]string{
		"${UNSET:?ask finance}": "UNSET is not set; ask finance", "${EMPTY:?}": "EMPTY is empty; export it", "${UNSET:-${OTHER}}": "OTHER is not set",
		"${UNSET-b}": "UNSET-b is not set", "${SET:+b}": "none of ${NAME}", "${env:SET}": "none of ${NAME}", "${}": "none of ${NAME}",
	} {
		_, err := load(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestBlocksRepeatThroughAnchors(t *testing.T) {
	c, err := conf.Load(write(t, `
x-unused: {secrets: "${UNSET}"}
x-base: &base {sender: 6mm, merchant: 16, secrets: "${UNSET}", tolerance: 1m}
x-keyed: &keyed {secrets: "a$${B}", tolerance: 2m}
x-retry: &retry {attempts: 3}
x-env: &env {A: 007, B: two}
x-shop: &shop {extends: stripe}
sources:
  first: &first
    merchant: 17
    <<: [*keyed, *base]
  second: {<<: *first, merchant: !!str 18}
  third: {sender: *shop, <<: *keyed}
consumers:
  one: &one {sources: [first], mode: every, retry: *retry, exec: [sh], env: {<<: *env, B: three}}
  two: *one
`))
	require.NoError(t, err)
	require.Equal(t, []string{"first", "second", "third"}, c.SourceNames())
	for name, merchant := range map[string]string{"first": "17", "second": "18", "third": ""} {
		assert.Equal(t, merchant, c.Sources[name].Merchant)
		assert.Equal(t, conf.List{"a${B}"}, c.Sources[name].Secrets)
		assert.Equal(t, conf.Duration(2*time.Minute), c.Sources[name].Tolerance)
	}
	assert.Equal(t, map[string]string{"A": "007", "B": "three"}, c.Consumers["two"].Env)
	assert.Equal(t, conf.Count(3), c.Consumers["two"].Retry.Attempts)
}

func TestFaultsInAnchorsAndTagsAreNamed(t *testing.T) {
	bomb := "x-0: &a0 [a, a]\n"
	for i := range 25 {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	const consumer = funds + "    secrets: s\nconsumers:\n  c: {sources: funds, mode: every, exec: [sh],\n    types: %s}"
	for config, want := range map[string]string{
		"x-a: &a {tolerance: 0s}\n" + funds + "    secrets: s\n    <<: *a": `:1: sources.funds.tolerance: must be more than 0`,
		"x-a: &a {tolerance: 5}\n" + funds + "    <<: *a":                  `:1: sources.funds.tolerance: "5" is not a duration`,
		"defaults: &a {merchant: 1}\n" + funds:                             `:1: defaults: unknown key.*start it with x-`,
		funds + "    secrets: !secret shop":                                `:5: sources.funds.secrets: starts with !`,
		funds + "    secrets: *shop":                                       `:5: sources.funds.secrets: .*no &anchor`,
		funds + "    <<: text":                                             `:2: sources.funds: << takes a block`,
		"<<: 5":                                                            `:1: config: << takes a block`,
		"sources: &a {<<: *a}":                                             `:1: sources: makes more than`,
		"sources: &a [*a, *a]":                                             `:1: sources.0: is nested more than`,
		bomb + "sources: *a25":                                             `: sources.0: makes more than`,
		fmt.Sprintf(consumer, `"!invoice.*"`):                              `:8: consumers.c.types: .*cannot exclude`,
		fmt.Sprintf(consumer, `"a.b, a.c"`):                                `:8: consumers.c.types: .*an item of its own`,
		fmt.Sprintf(consumer, `["a.(b|c)"]`):                               `:8: consumers.c.types: .*the only wildcard`,
		fmt.Sprintf(consumer, `[a.>]`):                                     `:8: consumers.c.types: .*the only wildcard`,
	} {
		_, err := conf.Load(write(t, config))
		require.Error(t, err, config)
		assert.Regexp(t, want, err.Error())
	}
}

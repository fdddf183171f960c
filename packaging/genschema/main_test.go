package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/packaging"
	"github.com/bridge/bridge/senders"
)

func TestTheSchemaIsCurrent(t *testing.T) {
	t.Chdir("../..")
	schema, err := generate()
	require.NoError(t, err)
	require.True(t, string(schema) == packaging.Schema, "%s is stale; run `task schema`", output)
	require.Contains(t, packaging.Schema, `"description": "key_file is the certificate's PEM private key."`)
}

// validator checks YAML against the schema, with another library than the one that wrote it.
func validator(t *testing.T) func(config string) error {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(packaging.Schema))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("schema.json", document))
	schema, err := compiler.Compile("schema.json")
	require.NoError(t, err)
	return func(config string) error {
		text, err := yaml.YAMLToJSON([]byte(config))
		require.NoError(t, err, config)
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
		require.NoError(t, err)
		return schema.Validate(value)
	}
}

func TestTheSchemaAgreesWithTheLoader(t *testing.T) {
	validate := validator(t)
	for name, value := range map[string]string{"N": "1", "SPAN": "5m", "YES": "yes", "LEVEL": "warn"} {
		t.Setenv(name, value)
	}
	const source = "sources: {funds: {sender: 6mm, merchant: 16, secrets: 12345}}\n"
	for config, valid := range map[string]bool{
		"":                         true,
		"admin:\nconsumers:\nlog:": true,
		"log: {level: WARN}":       true,
		"log: {level: '${LEVEL}'}": true,
		"stream: {dedup_window: 1d12h, max_bytes: 1.5 GB, replicas: '1'}":                                               true,
		"stream: {dedup_window: '${SPAN}', max_bytes: '${N}GiB', replicas: '${N}'}":                                     true,
		"stream: {max_bytes: Unlimited}":                                                                                true,
		"nats: {url: ['nats://127.0.0.1'], server_syncs: '${YES}'}":                                                     true,
		"consumers: {c: {sources: funds, mode: every, exec: [sleep, 1], env: {DEBUG: true}}}":                           true,
		"senders: {a: stripe, b: {extends: a, id: '{body.id}', resource: {type: order, id: ['{body.a}', '{body.b}']}}}": true,

		"senders: {a: {extends: stripe, signature: {header: X}}}": false,
		"lisen: ':80'":               false,
		"listen: [':80']":            false,
		"admin: {port: 1}":           false,
		"log: {level: loud}":         false,
		"stream: {dedup_window: 30}": false,
		"stream: {max_bytes: lots}":  false,
		"stream: {replicas: 0}":      false,
		"nats: {url: 'nats://127.0.0.1', server_syncs: maybe}":          false,
		"consumers: {c: {sources: funds, mode: newest, exec: [sleep]}}": false,
		"consumers: {c: {sources: funds, http: {uri: x}}}":              false,
	} {
		file := filepath.Join(t.TempDir(), conf.DefaultFile)
		require.NoError(t, os.WriteFile(file, []byte(source+config), 0o600))
		_, err := conf.Load(file)
		assert.Equal(t, valid, err == nil, "loader: %s: %v", config, err)
		err = validate(source + config)
		assert.Equal(t, valid, err == nil, "schema: %s: %v", config, err)
	}
}

func TestTheSchemaAcceptsEveryPreset(t *testing.T) {
	validate := validator(t)
	for _, name := range senders.Presets() {
		text, err := os.ReadFile("../../senders/presets/" + name + ".yaml")
		require.NoError(t, err)
		assert.NoError(t, validate("senders:\n  own:\n    "+strings.ReplaceAll(string(text), "\n", "\n    ")), name)
	}
}

var yamlBlock = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```")

func TestTheSchemaAcceptsTheDocsAndExamples(t *testing.T) {
	validate := validator(t)
	checked := 0
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/*/*.md", "examples/*/bridge.yaml", "packaging/deb/bridge.yaml"} {
		files, err := filepath.Glob("../../" + pattern)
		require.NoError(t, err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			if filepath.Ext(file) == ".yaml" {
				assert.NoError(t, validate(string(text)), file)
			}
			for _, block := range yamlBlock.FindAllSubmatch(text, -1) {
				assert.NoError(t, validate(string(block[1])), "%s:\n%s", file, block[1])
				checked++
			}
		}
	}
	require.Positive(t, checked)
}

package main

import (
	"reflect"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/senders"
)

const sizePattern = `[0-9.]+ *[A-Za-z]*`

// valueSchema describes single values as conf reads them, which is more freely
// than their Go types say. It returns nil for a block or a plain list.
func valueSchema(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[conf.Duration](), reflect.TypeFor[senders.Period]():
		return anyOf(written(`0|([0-9.]+(ns|us|µs|ms|s|m|h|d|w))+`), &jsonschema.Schema{Const: 0})
	case reflect.TypeFor[conf.Size](), reflect.TypeFor[senders.Size]():
		return anyOf(written(sizePattern), positive())
	case reflect.TypeFor[conf.Limit]():
		return anyOf(written(sizePattern+"|"+anyCase("unlimited")), positive())
	case reflect.TypeFor[conf.Count]():
		return anyOf(written(`[0-9]+`), positive())
	case reflect.TypeFor[conf.Switch]():
		return anyOf(written(anyCase("true", "false", "yes", "no", "on", "off")), types("boolean"))
	case reflect.TypeFor[conf.List]():
		return oneOrMany(text())
	}
	if t.Kind() == reflect.String {
		return text()
	}
	return nil
}

// addWords gives the keys that take a keyword their choices.
func addWords(definitions jsonschema.Definitions) {
	choose := func(block, key string, words ...string) {
		choices := &jsonschema.Schema{}
		for _, word := range words {
			choices.Enum = append(choices.Enum, word)
		}
		property := definitions[block].Properties.Value(key)
		property.Extras, property.AnyOf = nil, []*jsonschema.Schema{choices, written(anyCase(words...)), types("null")}
	}
	choose("conf.Log", "level", "debug", "info", "warn", "error")
	choose("conf.Log", "format", "text", "json")
	choose("conf.Consumer", "mode", "latest", "every")
	choose("conf.Source", "on_conflict", "record", "reject", "ignore")
	choose("conf.Source", "order_by", "sequence", "time")

	// A sender may be only a name: a preset's, or one of the user's own.
	name := types("string", "number")
	for _, preset := range senders.Presets() {
		name.Examples = append(name.Examples, preset)
	}
	definitions["conf.Sender"] = anyOf(name, definitions["conf.Sender"])
}

func types(names ...string) *jsonschema.Schema {
	return &jsonschema.Schema{Extras: map[string]any{"type": names}}
}

// text is any single value: `merchant: 16` needs no quotes.
func text() *jsonschema.Schema { return types("string", "number", "boolean", "null") }

func positive() *jsonschema.Schema { return &jsonschema.Schema{Type: "integer", Minimum: "1"} }

// written is text that matches a pattern whole, or has a ${VARIABLE}.
func written(pattern string) *jsonschema.Schema {
	return &jsonschema.Schema{Type: "string", Pattern: `^(` + pattern + `)$|\$\{.+\}`}
}

// anyCase is a pattern for one of some words. JSON Schema has no flag for letter case.
func anyCase(words ...string) string {
	var pattern strings.Builder
	for _, letter := range strings.Join(words, "|") {
		if letter == '|' {
			pattern.WriteRune(letter)
		} else {
			pattern.WriteString("[" + string(letter) + strings.ToUpper(string(letter)) + "]")
		}
	}
	return pattern.String()
}

func anyOf(choices ...*jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{AnyOf: choices}
}

func oneOrMany(item *jsonschema.Schema) *jsonschema.Schema {
	return anyOf(item, &jsonschema.Schema{Type: "array", Items: item})
}

package senders

import (
	"embed"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
)

//go:embed presets/*.yaml
var presetFiles embed.FS

// Presets returns the names of the built-in senders, sorted.
func Presets() []string {
	files, _ := presetFiles.ReadDir("presets")
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = strings.TrimSuffix(file.Name(), ".yaml")
	}
	slices.Sort(names)
	return names
}

// PresetYAML returns a built-in sender's file, comments included.
func PresetYAML(name string) ([]byte, bool) {
	text, err := presetFiles.ReadFile("presets/" + name + ".yaml")
	return text, err == nil
}

// Preset returns a built-in sender, with what it extends filled in.
func Preset(name string) (Description, bool) {
	text, found := PresetYAML(name)
	if !found {
		return Description{}, false
	}
	var d Description
	err := yaml.UnmarshalWithOptions(text, &d, yaml.Strict())
	if err == nil {
		d, err = d.Resolve()
	}
	if err != nil {
		panic(fmt.Sprintf("built-in preset %s: %v", name, err))
	}
	return d, true
}

// Resolve returns the description with the preset that it extends filled in.
func (d Description) Resolve() (Description, error) {
	if d.Extends == "" {
		return d, nil
	}
	base, found := Preset(strings.ToLower(d.Extends))
	if !found {
		return d, senderError("extends", "there is no preset %q; choose from %s", d.Extends, strings.Join(Presets(), ", "))
	}
	return base.With(d), nil
}

// With returns d with the fields that changes sets. Sections are merged key by
// key and lists are replaced, except that a single signature amends those of d.
func (d Description) With(changes Description) Description {
	if len(changes.Signature) == 1 && len(d.Signature) > 0 {
		changes.Signature = amend(slices.Clone(d.Signature), changes.Signature[0])
	}
	if len(changes.Signature) == 1 && isToken(changes.Signature[0].Algorithm) {
		d.Timestamp, d.JWKSURL = Time{}, "" // They belong to the signature that is replaced.
	}
	changes.Extends = ""
	return override(d, changes)
}

// amend applies a change to each signature. A change that names an algorithm
// leaves one: that with the algorithm, or else the first.
func amend(signatures List[Signature], change Signature) List[Signature] {
	if change.Algorithm = lower(change.Algorithm); isToken(change.Algorithm) {
		return List[Signature]{change}
	}
	if change.Algorithm != "" {
		i := max(0, slices.IndexFunc(signatures, func(s Signature) bool { return s.Algorithm == change.Algorithm }))
		signatures = signatures[i : i+1]
	}
	for i := range signatures {
		signatures[i] = override(signatures[i], change)
	}
	return signatures
}

// override returns base with every field that change sets.
func override[T any](base, change T) T {
	overrideValue(reflect.ValueOf(&base).Elem(), reflect.ValueOf(change))
	return base
}

func overrideValue(base, change reflect.Value) {
	switch {
	case change.Kind() == reflect.Struct:
		for i := range change.NumField() {
			overrideValue(base.Field(i), change.Field(i))
		}
	case !change.IsZero():
		base.Set(change)
	}
}

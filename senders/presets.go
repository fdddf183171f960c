package senders

import (
	"embed"
	"fmt"
	"reflect"
	"slices"
	"strconv"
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
	changes.Extends = ""
	return override(d, changes)
}

// amend applies a change to each signature. A change that names an algorithm
// leaves one: that with the algorithm, or else the first.
func amend(signatures List[Signature], change Signature) List[Signature] {
	if change.Algorithm = lower(change.Algorithm); change.Algorithm == Token || change.Algorithm == Basic {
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

// Summary is what a reader wants to know of a sender's security.
type Summary struct {
	// Algorithms are the accepted proofs.
	Algorithms []string
	// Signs is the signed bytes, or "" if the sender only sends a token.
	Signs string
	// Timed is set if a signed time is checked.
	Timed bool
	// Unsigned is the fields that are trusted although no signature covers them.
	Unsigned []string
}

// Summary describes the sender's first signature; nothing if d is not valid.
func (d Description) Summary() Summary {
	p, err := compile(d)
	if err != nil {
		return Summary{}
	}
	first := p.schemes[0]
	summary := Summary{Timed: first.timed}
	if first.signs() {
		summary.Signs = p.Signature[0].Signs[0]
	}
	for _, s := range p.schemes {
		summary.Algorithms = append(summary.Algorithms, string(s.algorithm))
	}
	summary.Algorithms = slices.Compact(summary.Algorithms)
	trusted := slices.Concat(p.merchant, p.environment, p.eventType, template{p.occurredAt.from})
	for _, rules := range p.identities {
		trusted = slices.Concat(trusted, rules.id, rules.sequence)
		for _, resource := range rules.resources {
			trusted = slices.Concat(trusted, resource.kind, resource.id)
		}
	}
	summary.Unsigned = template{slices.DeleteFunc(trusted.placeholders(), first.covers)}.names()
	return summary
}

// Needs is what a source of a sender has to be given.
type Needs struct {
	// Secret: a shared secret. For a sender that can also sign with a key pair,
	// public keys or a JWKS URL may take its place.
	Secret bool
	// PublicKey: the sender's public key, as it has no secret and no JWKS.
	PublicKey bool
	// JWKS: nothing, as the sender's keys are fetched.
	JWKS bool
	// Merchant, PublicURL and VerifyToken: those fields of [Config].
	Merchant, PublicURL, VerifyToken bool
	// SecretPath: a path that cannot be guessed.
	SecretPath bool
}

// Needs returns what a source must be given; nothing if d is not valid.
func (d Description) Needs() Needs {
	p, err := compile(d)
	if err != nil {
		return Needs{}
	}
	return p.needs()
}

// Validate returns a [*ConfigError] if the description cannot be used.
func (d Description) Validate() error {
	_, err := compile(d)
	return err
}

// Includes reports whether the sender is known to retry an answer's status.
func (r Retries) Includes(status int) bool {
	code := strconv.Itoa(status)
	return code[0] != '2' && slices.ContainsFunc(r.Statuses, func(s string) bool {
		return s == "all" || s == code || s == code[:1]+"xx"
	})
}

package conf

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"github.com/bridge/bridge/senders"
)

// Sender is a sender's description, or only the name of one, which is short for
// a description that extends it and changes nothing.
type Sender struct {
	senders.Description `yaml:",inline"`

	// resolved is the whole description, once it is known to be valid.
	resolved *senders.Description
}

// UnmarshalYAML implements yaml.InterfaceUnmarshaler.
func (s *Sender) UnmarshalYAML(unmarshal func(any) error) error {
	var node ast.Node
	if err := unmarshal(&node); err != nil {
		return err
	}
	if name, err := scalar(node); err == nil {
		s.Extends = name
		return nil
	}
	// YAML takes {body.id} without quotes for a block whose one key has no value.
	for _, found := range ast.Filter(ast.MappingType, node) {
		if block := found.(*ast.MappingNode); block.IsFlowStyle && len(block.Values) == 1 && block.Values[0].Value.Type() == ast.NullType {
			return badValue(block, `put a template in quotes: "{%s}"`, block.Values[0].Key.GetToken().Value)
		}
	}
	return unmarshal(&s.Description)
}

// checkSenders resolves the user's senders in the order of the file, so that
// each may extend those above it.
func (c *Config) checkSenders() {
	written := c.Senders
	c.Senders = map[string]Sender{}
	for _, name := range c.doc.inOrder("senders", maps.Keys(written)) {
		sender := written[name]
		if description, valid := c.describe(sender, []string{"senders", name}); valid {
			sender.resolved = &description
		}
		c.Senders[name] = sender
	}
}

// describe returns the whole description of the sender that is written at key.
// If it is not valid, the problem has been recorded.
func (c *Config) describe(s Sender, key []string) (description senders.Description, valid bool) {
	description = s.Description
	names := slices.Concat(slices.Sorted(maps.Keys(c.Senders)), senders.Presets())
	switch i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, s.Extends) }); {
	case i < 0 && (s.Extends != "" || reflect.ValueOf(description).IsZero()):
		c.doc.fail(key, "%q is not a known sender; use %s", s.Extends, choices(names))
		return description, false
	case i >= 0 && i < len(c.Senders):
		base := c.Senders[names[i]].resolved
		if base == nil {
			return description, false
		}
		description = base.With(description)
	}
	if bad, found := errors.AsType[*senders.ConfigError](description.Validate()); found {
		c.doc.fail(slices.Concat(key, strings.Split(bad.Field, ".")[1:]), "%s", bad.Problem)
		return description, false
	}
	description, _ = description.Resolve()
	return description, true
}

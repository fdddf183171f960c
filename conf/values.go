package conf

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/goccy/go-yaml/ast"
	"github.com/xhit/go-str2duration/v2"
)

// Duration is a span of time, written like 90s, 5m, 96h or 30d.
type Duration time.Duration

// UnmarshalYAML implements yaml.NodeUnmarshaler.
func (d *Duration) UnmarshalYAML(node ast.Node) error {
	text, err := scalar(node)
	if err != nil {
		return err
	}
	value, err := str2duration.ParseDuration(text)
	if err != nil || value < 0 {
		return badValue(node, "%q is not a duration; write a number and a unit, like 90s, 5m, 96h or 30d", text)
	}
	*d = Duration(value)
	return nil
}

// Size is a number of bytes, written like 65536, 8MiB or 10GB.
type Size int64

// UnmarshalYAML implements yaml.NodeUnmarshaler.
func (s *Size) UnmarshalYAML(node ast.Node) error {
	text, err := scalar(node)
	if err != nil {
		return err
	}
	value, err := humanize.ParseBytes(text)
	// A comma may be a decimal point or a thousands separator.
	if err != nil || value == 0 || value > math.MaxInt64 || strings.Contains(text, ",") {
		return badValue(node, "%q is not a size; write it like 64KiB, 8MiB or 1.5GB", text)
	}
	*s = Size(value)
	return nil
}

// Limit is a [Size], or "unlimited", which is -1.
type Limit int64

// UnmarshalYAML implements yaml.NodeUnmarshaler.
func (l *Limit) UnmarshalYAML(node ast.Node) error {
	if text, _ := scalar(node); strings.EqualFold(text, "unlimited") {
		*l = -1
		return nil
	}
	return (*Size)(l).UnmarshalYAML(node)
}

// Count is a whole number from 1.
type Count int

// UnmarshalYAML implements yaml.NodeUnmarshaler.
func (c *Count) UnmarshalYAML(node ast.Node) error {
	text, err := scalar(node)
	if err != nil {
		return err
	}
	value, err := strconv.Atoi(text)
	if err != nil || value < 1 {
		return badValue(node, "%q is not a whole number from 1", text)
	}
	*c = Count(value)
	return nil
}

// Switch is true or false; yes, no, on and off do too.
type Switch bool

// UnmarshalYAML implements yaml.NodeUnmarshaler.
func (s *Switch) UnmarshalYAML(node ast.Node) error {
	text, _ := scalar(node)
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		*s = true
	case "false", "no", "off":
		*s = false
	default:
		return badValue(node, "must be true or false")
	}
	return nil
}

// Word is one of a few keywords, in any letter case. It is kept in lower case.
type Word string

// UnmarshalYAML implements yaml.NodeUnmarshaler.
func (w *Word) UnmarshalYAML(node ast.Node) error {
	text, err := scalar(node)
	*w = Word(strings.ToLower(text))
	return err
}

// List is a list of texts. A single one may be written without brackets.
type List []string

// UnmarshalYAML implements yaml.NodeUnmarshaler.
func (l *List) UnmarshalYAML(node ast.Node) error {
	items := []ast.Node{node}
	if list, ok := node.(*ast.SequenceNode); ok {
		items = list.Values
	}
	*l = make(List, len(items))
	for i, item := range items {
		var err error
		if (*l)[i], err = scalar(item); err != nil {
			return err
		}
	}
	return nil
}

// scalar returns the text of a single value, without surrounding white space.
func scalar(node ast.Node) (string, error) {
	switch n := node.(type) {
	case *ast.StringNode:
		return strings.TrimSpace(n.Value), nil
	case *ast.BoolNode:
		return n.Token.Value, nil
	case *ast.NullNode:
		return "", nil
	}
	return "", badValue(node, "must be a single value; put it in quotes if it has any of : [ ] { } # *")
}

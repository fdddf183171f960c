package senders

import (
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
)

// List is a list that, in YAML, may also be written as its only element.
type List[T any] []T

// UnmarshalYAML reads a sequence or a single element.
func (l *List[T]) UnmarshalYAML(unmarshal func(any) error) error {
	var shape any
	if err := unmarshal(&shape); err != nil {
		return err
	}
	if _, many := shape.([]any); many {
		*l = List[T]{}
		return unmarshal((*[]T)(l))
	}
	*l = make(List[T], 1)
	return unmarshal(&(*l)[0])
}

// Size is a number of bytes that, in YAML, may have a unit, as in "25MiB".
type Size int

// UnmarshalYAML reads a number with an optional unit.
func (s *Size) UnmarshalYAML(node ast.Node) error {
	var text string
	_ = yaml.NodeToValue(node, &text) // Anything but a single value leaves it empty.
	size, err := humanize.ParseBytes(text)
	// A comma may be a decimal point or a thousands separator.
	if err != nil || size > math.MaxInt32 || strings.Contains(text, ",") {
		return &yaml.SyntaxError{Message: "expected a size such as 8MiB", Token: node.GetToken()}
	}
	*s = Size(size)
	return nil
}

// Period is a span of time, in YAML as in "72h".
type Period time.Duration

// UnmarshalYAML reads a number and a unit.
func (p *Period) UnmarshalYAML(node ast.Node) error {
	var text string
	_ = yaml.NodeToValue(node, &text)
	period, err := time.ParseDuration(text)
	if err != nil {
		return &yaml.SyntaxError{Message: "expected a duration such as 72h", Token: node.GetToken()}
	}
	*p = Period(period)
	return nil
}

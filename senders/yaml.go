package senders

import (
	"errors"
	"math"

	"github.com/dustin/go-humanize"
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

// UnmarshalText reads a number with an optional unit.
func (s *Size) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size > math.MaxInt32 {
		return errors.New("expected a size below 2GiB, such as 8MiB")
	}
	*s = Size(size)
	return nil
}

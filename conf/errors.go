package conf

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// The YAML library's own errors quote the lines around a fault, which may hold
// secrets. These functions say the same without them.

var bareVariable = regexp.MustCompile(`[\[{,:]\s*\$\{`)

func (d *document) syntaxError(err error, text string) error {
	cause, ok := errors.AsType[yaml.Error](err)
	if !ok || cause.GetToken() == nil {
		return fmt.Errorf("%s: not valid YAML", d.path)
	}
	line, message := cause.GetToken().Position.Line, cause.GetMessage()
	if lines := strings.Split(text, "\n"); line >= 1 && line <= len(lines) {
		switch source := lines[line-1]; {
		case strings.HasPrefix(strings.TrimLeft(source, " "), "\t"):
			message = "YAML is indented with spaces, not tabs"
		case bareVariable.MatchString(source):
			message += `; inside [ ] or { }, put a variable in quotes: ["${NAME}"]`
		}
	}
	return fmt.Errorf("%s:%d: %s", d.path, line, message)
}

// valueError is a value that one of our types cannot read.
type valueError struct {
	at      *token.Token
	message string
}

func (e *valueError) Error() string { return e.message }

func badValue(node ast.Node, format string, args ...any) error {
	return &valueError{node.GetToken(), fmt.Sprintf(format, args...)}
}

func (d *document) decodeError(err error) error {
	if bad, ok := errors.AsType[*valueError](err); ok {
		return d.problem(d.keyAt(bad.at), "%s", bad.message)
	}
	if unknown, ok := errors.AsType[*yaml.UnknownFieldError](err); ok {
		key := d.keyAt(unknown.Token)
		if len(key) == 1 {
			return d.problem(key, "unknown key%s, or start it with %s if it only holds blocks to repeat", keyHint(key), extensionPrefix)
		}
		return d.problem(key, "unknown key%s", keyHint(key))
	}
	if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
		return d.problem(d.keyAt(mismatch.Token), "must be %s", kindName(mismatch.DstType))
	}
	if cause, ok := errors.AsType[yaml.Error](err); ok {
		message := strings.NewReplacer("mapping", "a block of keys", "sequence", "a list", "string", "a single value").Replace(cause.GetMessage())
		return d.problem(d.keyAt(cause.GetToken()), "%s", message)
	}
	return fmt.Errorf("%s: %w", d.path, err)
}

// keyAt returns the last key that starts at or before a token.
func (d *document) keyAt(at *token.Token) []string {
	key, latest := []string{"config"}, &token.Position{}
	for _, e := range d.entries {
		if here := e.token.Position; at != nil && notAfter(latest, here) && notAfter(here, at.Position) {
			key, latest = e.key, here
		}
	}
	return key
}

func notAfter(a, b *token.Position) bool {
	return a.Line < b.Line || a.Line == b.Line && a.Column <= b.Column
}

func kindName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return kindName(t.Elem())
	case reflect.String:
		return "a single value"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a block of keys"
	}
	return "a whole number"
}

// keyHint names the keys that may stand where an unknown one does.
func keyHint(key []string) string {
	t := reflect.TypeFor[Config]()
	for _, name := range key[:len(key)-1] {
		if _, err := strconv.Atoi(name); err != nil && t.Kind() == reflect.Slice {
			t = t.Elem() // a list written as its only item
		}
		if t.Kind() == reflect.Map || t.Kind() == reflect.Slice {
			t = t.Elem()
		} else if t = keysOf(t)[name]; t == nil {
			return ""
		}
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
	}
	if t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	var known []string
	for name := range keysOf(t) {
		known = append(known, name)
	}
	if len(known) == 0 {
		return ""
	}
	slices.Sort(known)
	return "; use " + choices(known)
}

func keysOf(t reflect.Type) map[string]reflect.Type {
	keys := map[string]reflect.Type{}
	if t.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" && name != "-" {
				keys[name] = field.Type
			}
		}
	}
	return keys
}

// choices lists words as "a, b or c".
func choices[T ~string](words []T) string {
	var text strings.Builder
	for i, word := range words {
		switch {
		case i > 0 && i == len(words)-1:
			text.WriteString(" or ")
		case i > 0:
			text.WriteString(", ")
		}
		text.WriteString(string(word))
	}
	return text.String()
}

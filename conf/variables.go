package conf

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
)

var (
	// A default may itself hold a variable.
	variable = regexp.MustCompile(`\$?\$\{(?:\$\{[^}]*\}|[^}])*\}`)
	// variableParts are the name, the operator as in a shell, and its argument.
	// An operator needs its colon, since a name may have hyphens.
	variableParts = regexp.MustCompile(`(?s)^\$\{([\w.-]+)(?:(:[-?])(.*))?\}$`)

	errNotAVariable = errors.New("has a ${ } that is none of ${NAME}, ${NAME:-default} and ${NAME:?message}; write $${ for a literal ${")
)

// expand fills in the variables of a value. What they hold is never read as YAML.
func (d *document) expand(node *ast.StringNode, key []string) ast.Node {
	value, err := expandVariables(node.Value)
	if err == nil {
		expanded := *node
		expanded.Value = value
		return &expanded
	}
	if d.sections == nil || len(key) == 0 || slices.Contains(d.sections, key[0]) {
		d.fail(key, "%v", err)
	}
	return ast.Null(node.Token)
}

func expandVariables(text string) (_ string, first error) {
	text = variable.ReplaceAllStringFunc(text, func(written string) string {
		if strings.HasPrefix(written, "$$") {
			return written[1:]
		}
		value, err := lookUp(written)
		first = cmp.Or(first, err)
		return value
	})
	return text, first
}

func lookUp(written string) (string, error) {
	parts := variableParts.FindStringSubmatch(written)
	if parts == nil {
		return "", errNotAVariable
	}
	name, operator, argument := parts[1], parts[2], parts[3]
	value, set := os.LookupEnv(name)
	switch {
	case set && (value != "" || operator == ""):
		return value, nil
	case operator == ":-":
		return expandVariables(argument)
	}
	state := "is not set"
	if set {
		state = "is empty"
	}
	return "", fmt.Errorf("the environment variable %s %s; %s", name, state, cmp.Or(argument, "export it, or write the value here"))
}

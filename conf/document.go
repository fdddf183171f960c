package conf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/bridge/bridge/internal/textfile"
)

// Bounds far above any real config, which keep a wrong file from costing much.
const (
	maxFile  = 4 << 20
	maxDepth = 32
)

// document is a parsed config file: where each key stands, and what is wrong.
type document struct {
	path, dir string
	root      ast.Node
	sections  []string // the top-level keys whose variables must be set; nil is all
	entries   []entry  // in file order
	anchors   map[string]ast.Node
	problems  []error
}

// entry is a key or list item, and its place in the file.
type entry struct {
	key   []string
	token *token.Token
}

func readDocument(path string, sections []string) (*document, error) {
	text, err := textfile.Read(path, maxFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; write one with `bridge init SENDER`, or name another with --config", err)
	}
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	d := &document{path: path, dir: dir, sections: sections, anchors: map[string]ast.Node{}}
	text = strings.ReplaceAll(text, "\r\n", "\n")
	file, err := parser.ParseBytes([]byte(text), 0)
	if err != nil {
		return nil, d.syntaxError(err, text)
	}
	for _, doc := range file.Docs {
		if _, directive := doc.Body.(*ast.DirectiveNode); doc.Body == nil || directive {
			continue
		}
		if d.root != nil {
			return nil, fmt.Errorf("%s:%d: a second YAML document starts here; remove the --- line", path, doc.Body.GetToken().Position.Line)
		}
		d.root = d.prepare(doc.Body, nil)
	}
	return d, d.result()
}

// prepare notes where each key stands, fills in environment variables, and
// keeps numbers as they were typed, so that 007 and 1e5 stay what they are.
func (d *document) prepare(node ast.Node, key []string) ast.Node {
	if len(key) > maxDepth {
		d.fail(key[:2], "is nested more than %d deep", maxDepth)
		return node
	}
	child := func(name string, at, value ast.Node) ast.Node {
		childKey := append(slices.Clone(key), name)
		d.entries = append(d.entries, entry{childKey, at.GetToken()})
		return d.prepare(value, childKey)
	}
	switch n := node.(type) {
	case *ast.MappingNode:
		for _, pair := range n.Values {
			d.prepare(pair, key)
		}
	case *ast.MappingValueNode:
		if !n.Key.IsMergeKey() {
			n.Key = ast.String(n.Key.GetToken())
		}
		n.Value = child(n.Key.GetToken().Value, n.Key, n.Value)
	case *ast.SequenceNode:
		for i, item := range n.Values {
			n.Values[i] = child(strconv.Itoa(i), item, item)
		}
	case *ast.AnchorNode:
		n.Value = d.prepare(n.Value, key)
		d.anchors[n.Name.GetToken().Value] = n.Value
	case *ast.AliasNode: // our value types read nodes, and see no aliases
		if target, ok := d.anchors[n.Value.GetToken().Value]; ok && target.Type() != ast.MappingType {
			return target
		}
	case *ast.TagNode:
		n.Value = d.prepare(n.Value, key)
	case *ast.LiteralNode:
		return d.prepare(n.Value, key)
	case *ast.IntegerNode, *ast.FloatNode, *ast.InfinityNode, *ast.NanNode:
		return ast.String(n.GetToken())
	case *ast.StringNode:
		return d.expand(n, key)
	}
	return node
}

var variable = regexp.MustCompile(`\$?\$\{[^}]*\}`)

// expand replaces ${NAME} in a value, and $${ by ${. What a variable holds is
// never read as YAML.
func (d *document) expand(node *ast.StringNode, key []string) ast.Node {
	complete := true
	node.Value = variable.ReplaceAllStringFunc(node.Value, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		name := match[2 : len(match)-1]
		value, set := os.LookupEnv(name)
		if complete = complete && set; !set && (d.sections == nil || len(key) == 0 || slices.Contains(d.sections, key[0])) {
			d.fail(key, "the environment variable %s is not set; export it, or write the value here", name)
		}
		return value
	})
	if !complete {
		return ast.Null(node.Token)
	}
	return node
}

func (d *document) decode(into *Config) error {
	if d.root == nil {
		return nil
	}
	if err := yaml.NodeToValue(d.root, into, yaml.Strict()); err != nil {
		return d.decodeError(err)
	}
	return nil
}

// line returns the line of a key, or of its nearest parent that is in the file.
func (d *document) line(key []string) int {
	line := 1
	for _, e := range d.entries {
		if len(e.key) <= len(key) && slices.Equal(e.key, key[:len(e.key)]) {
			line = e.token.Position.Line
		}
	}
	return line
}

// has reports whether a key is written in the file.
func (d *document) has(key ...string) bool {
	return slices.ContainsFunc(d.entries, func(e entry) bool { return slices.Equal(e.key, key) })
}

// problem returns an error that points at a key.
func (d *document) problem(key []string, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s: %s", d.path, d.line(key), strings.Join(key, "."), fmt.Sprintf(format, args...))
}

// fail records a problem, so that one run reports them all.
func (d *document) fail(key []string, format string, args ...any) {
	d.problems = append(d.problems, d.problem(key, format, args...))
}

// result runs checks and returns all problems so far.
func (d *document) result(checks ...func()) error {
	for _, check := range checks {
		check()
	}
	return errors.Join(d.problems...)
}

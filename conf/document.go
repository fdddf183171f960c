package conf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/bridge/bridge/internal/textfile"
)

// Bounds far above any real config, which keep a wrong file from costing much.
const (
	maxFile   = 4 << 20
	maxDepth  = 32
	maxValues = 200_000
)

// document is a parsed config file: where each key stands, and what is wrong.
type document struct {
	path, dir string
	root      ast.Node
	sections  []string // the top-level keys whose variables must be set; nil is all
	entries   []entry  // in file order, with each alias written out
	problems  []error
	warnings  []error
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
	d := &document{path: path, dir: dir, sections: sections}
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
		d.root = d.prepare(doc.Body)
	}
	return d, d.result()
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
	return fmt.Errorf("%s:%d: %s: %s", d.path, d.line(key), cmp.Or(strings.Join(key, "."), "config"), fmt.Sprintf(format, args...))
}

// fail records a problem, so that one run reports them all.
func (d *document) fail(key []string, format string, args ...any) {
	d.problems = append(d.problems, d.problem(key, format, args...))
}

func (d *document) warn(key []string, problem string) {
	d.warnings = append(d.warnings, d.problem(key, "%s", problem))
}

// result runs checks and returns all problems so far.
func (d *document) result(checks ...func()) error {
	for _, check := range checks {
		check()
	}
	return errors.Join(d.problems...)
}

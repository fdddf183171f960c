// Command genschema writes the config's JSON Schema from the types and comments
// in package conf. Run it in the module's root, or as `task schema`.
package main

import (
	"encoding/json"
	"log"
	"os"
	"path"
	"reflect"
	"regexp"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/bridge/bridge/conf"
)

const (
	module = "github.com/bridge/bridge"
	output = "packaging/bridge.schema.json"
)

func main() {
	schema, err := generate()
	if err == nil {
		err = os.WriteFile(output, schema, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func generate() ([]byte, error) {
	r := &jsonschema.Reflector{
		FieldNameTag: "yaml", RequiredFromJSONSchemaTags: true, ExpandedStruct: true, Anonymous: true,
		Namer: definitionName, Mapper: valueSchema,
	}
	for _, dir := range []string{"conf", "senders"} {
		if err := r.AddGoComments(module, dir); err != nil {
			return nil, err
		}
	}
	r.LookupComment = func(t reflect.Type, field string) string { return describe(r.CommentMap, t, field) }

	schema := r.Reflect(conf.Config{})
	schema.Title, schema.Description = "bridge.yaml", "The config of a bridge. `bridge check` also tests what a schema cannot."
	for name, definition := range schema.Definitions {
		loosen(definition)
		if strings.HasPrefix(name, "senders.List.") {
			schema.Definitions[name] = oneOrMany(definition.Items)
		}
	}
	schema.PatternProperties = map[string]*jsonschema.Schema{"^x-": jsonschema.TrueSchema}
	loosen(schema)
	addWords(schema.Definitions)
	text, err := json.MarshalIndent(schema, "", "  ")
	return append(text, '\n'), err
}

// definitionName keeps the types of two packages apart, in a name that is safe in a URL.
func definitionName(t reflect.Type) string {
	if t.Name() == "" {
		return ""
	}
	return path.Base(t.PkgPath()) + "." + strings.NewReplacer(module+"/senders.", "", "[", ".", "]", "").Replace(t.Name())
}

// loosen lets a block or list be left empty, as it is when its lines are comments.
func loosen(schema *jsonschema.Schema) {
	if schema.Type == "object" || schema.Type == "array" {
		schema.Type, schema.Extras = "", types(schema.Type, "null").Extras
	}
	for pair := schema.Properties.Oldest(); pair != nil; pair = pair.Next() {
		loosen(pair.Value)
	}
}

var (
	goName  = regexp.MustCompile(`^\w+|\b[A-Z]+[a-z]*[A-Z]+[a-z]\w*`)
	docLink = regexp.MustCompile(`\[([\w.]*[A-Z]\w*)\]`)
)

// describe returns a field's comment, with keys in place of Go's names for them.
func describe(comments map[string]string, t reflect.Type, field string) string {
	if field == "" {
		return ""
	}
	text := strings.Join(strings.Fields(comments[t.PkgPath()+"."+t.Name()+"."+field]), " ")
	return goName.ReplaceAllStringFunc(docLink.ReplaceAllString(text, "$1"), func(name string) string {
		if f, ok := t.FieldByName(name); ok && !f.Anonymous {
			name, _, _ = strings.Cut(f.Tag.Get("yaml"), ",")
		}
		return name
	})
}

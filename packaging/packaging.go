// Package packaging holds what ships beside the binary. The files that a user
// of `go install` needs too are embedded.
package packaging

import "embed"

//go:generate go run -C .. ./packaging/genschema

// Schema is the JSON Schema of the config file.
//
//go:embed bridge.schema.json
var Schema string

// Completions has a script for each shell, at completions/bridge.SHELL.
//
//go:embed completions
var Completions embed.FS

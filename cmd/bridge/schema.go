package main

import (
	"io"

	"github.com/bridge/bridge/packaging"
)

type schemaCmd struct{}

func (*schemaCmd) Run(env *env) error {
	_, err := io.WriteString(env.out, packaging.Schema)
	return err
}

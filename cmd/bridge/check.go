package main

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/app"
	"github.com/bridge/bridge/internal/storage"
)

type checkCmd struct{}

func (*checkCmd) Run(env *env) error {
	config, err := conf.Load(env.configFile)
	if err != nil {
		return err
	}
	if err := app.CheckSinks(config); err != nil {
		return err
	}
	// The store may be another user's, who will check it at the start.
	if _, err := storage.Keys(config); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	fmt.Fprintf(env.out, "%s is valid; sources: %s\n", env.configFile, strings.Join(config.SourceNames(), ", "))
	return nil
}

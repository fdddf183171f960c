package main

import (
	"fmt"
	"strings"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/app"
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
	fmt.Fprintf(env.out, "%s is valid; sources: %s\n", env.configFile, strings.Join(config.SourceNames(), ", "))
	return nil
}

package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/nats-io/nats-server/v2/server"
)

// version is set by the linker in a release build.
var version string

type versionCmd struct{}

func (*versionCmd) Run(env *env) error {
	name := version
	if info, ok := debug.ReadBuildInfo(); ok && name == "" {
		name = info.Main.Version
	}
	fmt.Fprintf(env.out, "bridge %s (nats-server %s, %s, %s/%s)\n", name, server.VERSION, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}

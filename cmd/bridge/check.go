package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/app"
	"github.com/bridge/bridge/internal/storage"
	"github.com/bridge/bridge/stream"
)

type checkCmd struct {
	Offline bool `help:"Do not test an external NATS, and only warn of a sink that cannot work on this machine."`
}

func (c *checkCmd) Run(ctx context.Context, env *env) error {
	config, err := conf.Load(env.configFile)
	if err != nil {
		return err
	}
	if err := app.CheckSinks(config); err != nil {
		return err
	}
	warnings, unusable := config.Warnings(), app.UnusableSinks(config)
	if c.Offline {
		warnings, unusable = append(warnings, unusable...), nil
	}
	for _, warning := range warnings {
		fmt.Fprintln(env.err, "warning:", warning)
	}
	if len(unusable) > 0 {
		return errors.Join(unusable...)
	}
	// The store may be another user's, who will check it at the start.
	if _, err := storage.Keys(config); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if server, external := config.NATS.External(); external && !c.Offline {
		if err := checkExternal(ctx, server, config, env.err); err != nil {
			return err
		}
	}
	fmt.Fprintf(env.out, "%s is valid; sources: %s\n", env.configFile, strings.Join(config.SourceNames(), ", "))
	return nil
}

// checkExternal fails on what would stop the bridge or a consumer. It passes if
// NATS cannot be reached, since a pipeline that validates configs has no route to it.
func checkExternal(ctx context.Context, server stream.Server, config *conf.Config, warnings io.Writer) error {
	findings, err := storage.Inspect(ctx, server, config)
	if errors.Is(err, nats.ErrAuthorization) {
		return fmt.Errorf("%w; correct the credentials under nats, or pass --offline", err)
	}
	if err != nil {
		fmt.Fprintf(warnings, "warning: NATS was not tested: %v\n", err)
		return ctx.Err()
	}
	findings, err = storage.Triage(findings, stream.StopsConsumer)
	for _, finding := range findings {
		fmt.Fprintln(warnings, "warning:", finding.Text)
	}
	if err != nil {
		return err
	}
	// The bridge that answers may be the very one that this config is to replace.
	if err := storage.FindConflict(ctx, server, config.SourceSecrets()); err != nil {
		fmt.Fprintln(warnings, "warning:", err)
	}
	return nil
}

package main

import (
	"context"

	"github.com/bridge/bridge/internal/demo"
)

type demoCmd struct {
	Keep bool `help:"Go on serving, with live traffic, until interrupted."`
}

func (c *demoCmd) Run(ctx context.Context, env *env) error { return demo.Run(ctx, env.out, c.Keep) }

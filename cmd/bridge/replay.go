package main

import (
	"context"
	"fmt"
	"io"

	"github.com/bridge/bridge/consumers"
)

type replayCmd struct {
	consumerName
	selection
	Reapply bool `help:"Make the SQL inbox apply events that it has applied before."`
	Yes     bool `short:"y" help:"Do not ask."`
}

func (c *replayCmd) Run(ctx context.Context, env *env) error {
	var plan consumers.ReplayPlan
	err := env.withConsumer(ctx, c.Consumer, func(consumer *consumers.Consumer, out io.Writer) (err error) {
		plan, err = consumer.PlanReplay(ctx, consumers.Replay{
			Sources: c.Source, Types: c.Type, ID: c.ID, ResourceType: c.ResourceType, ResourceID: c.Resource,
			Since: c.Since.Time, Until: c.Until.Time, From: c.From, To: c.To, Reapply: c.Reapply,
		})
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s to replay to %s\n", counted(plan.Count, "event"), c.Consumer)
		if plan.Skipped > 0 {
			fmt.Fprintf(out, "%d more left out, which it dropped as stale or as repeats; name one with --id to force it\n", plan.Skipped)
		}
		return nil
	})
	if err != nil || plan.Count == 0 {
		return err
	}
	if err := env.confirm(ctx, c.Yes, "Hand them over again?"); err != nil {
		return err
	}
	return env.withConsumer(ctx, c.Consumer, func(consumer *consumers.Consumer, out io.Writer) error {
		if err := consumer.Replay(ctx, plan); err != nil {
			return err
		}
		fmt.Fprintln(out, "replaying")
		return noteIfIdle(ctx, consumer, out)
	})
}

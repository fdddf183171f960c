package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/internal/retention"
	"github.com/bridge/bridge/internal/storage"
	"github.com/bridge/bridge/stream"
)

type pruneCmd struct {
	Before ops.Moment `placeholder:"TIME" help:"Only events stored before this time: an age (30d), a date in UTC, or RFC 3339. The default is stream.max_age, if that is set."`
	DryRun bool       `help:"Only say what would be removed."`
	Yes    bool       `short:"y" help:"Do not ask."`
}

func (c *pruneCmd) Run(ctx context.Context, env *env) error {
	config, err := conf.LoadStore(env.configFile)
	if err != nil {
		return err
	}
	policy := retention.Policy{Before: c.Before.Time, Consumers: config.ConsumerNames()}
	if policy.Before.IsZero() {
		policy.MaxAge = time.Duration(config.Stream.MaxAge)
	}
	const removed = "removed"
	var plan retention.Plan
	step := func(do func(context.Context, *stream.Store, retention.Policy) (retention.Plan, error), verb string) error {
		store, err := storage.ForCommand(ctx, config)
		if err != nil {
			return err
		}
		plan, err = do(ctx, store.Store, policy)
		store.Close()
		if err == nil || verb == removed && plan.Count() > 0 {
			printPlan(env.out, verb, plan, policy.Below)
		}
		return err
	}

	if c.DryRun || !c.Yes {
		if err := step(retention.Survey, "would remove"); err != nil || c.DryRun || plan.Count() == 0 {
			return err
		}
		if err := env.confirm(ctx, false, "Remove them for good?"); err != nil {
			return err
		}
		policy.Below = plan.Below // no more than was agreed to
	}
	return step(retention.Prune, removed)
}

// printPlan says what goes, and why the rest stays unless that was agreed on.
func printPlan(out io.Writer, verb string, plan retention.Plan, agreed uint64) {
	if plan.Count() == 0 {
		fmt.Fprintln(out, "nothing to remove")
	} else {
		fmt.Fprintf(out, "%s %s, offsets %d to %d\n", verb, counted(plan.Count(), "event"), plan.First, plan.Below-1)
	}
	if plan.Left > 0 && plan.Below != agreed {
		fmt.Fprintf(out, "keeping %s from offset %d on, as %s\n", counted(plan.Left, "event"), plan.Below, printable(plan.Reason))
	}
}

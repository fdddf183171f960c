package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/sandbox"
	"github.com/bridge/bridge/stream"
)

// unknownUser is someone whom the demo's ledger has no account for.
const unknownUser = "user-0"

type domain struct {
	config  consumers.Config
	handler consumers.Handler
}

var domains = []domain{
	{consumers.Config{Name: "entitlements", Sources: []string{sandbox.Subscriptions}, Mode: consumers.Latest}, accept},
	{consumers.Config{
		Name: "ledger", Sources: []string{sandbox.Subscriptions, sandbox.Funds}, Mode: consumers.Every,
		Types: event.Types{"subscription.payment.*", "transfer.*"}, Retry: consumers.Retry{Min: 50 * time.Millisecond},
	}, book},
	{consumers.Config{Name: "risk", Sources: []string{sandbox.Funds}, Types: event.Types{"liquidation.warning"}}, accept},
}

func accept(context.Context, *consumers.Delivery) error { return nil }

// book stands for a ledger whose database fails now and then.
func book(_ context.Context, d *consumers.Delivery) error {
	var transfer struct {
		User string `json:"agentUserId"`
	}
	switch err := d.Decode(&transfer); {
	case err != nil:
		return consumers.Permanent(err)
	case transfer.User == unknownUser:
		return consumers.Permanent(fmt.Errorf("%s has no account", transfer.User))
	case d.Offset%5 == 0 && d.Attempt < 3:
		return errors.New("the database is busy")
	}
	return nil
}

// consume runs the domains until the returned function is called.
func consume(ctx context.Context, store *stream.Store) (stop func() error, err error) {
	for _, d := range domains {
		if err := consumers.Create(ctx, store, d.config); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	var group errgroup.Group
	for _, d := range domains {
		group.Go(func() error { return consumers.Run(ctx, store, d.config, d.handler) })
	}
	return func() error {
		cancel()
		return group.Wait()
	}, nil
}

// reportConsumers waits for the consumers, and prints what each did with each event.
func reportConsumers(ctx context.Context, out io.Writer, store *stream.Store) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	all, err := consumers.All(ctx, store)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "\nEVENT\tTYPE\tSEQUENCE")
	var failures uint64
	for _, consumer := range all {
		status, err := caughtUp(ctx, consumer)
		if err != nil {
			return err
		}
		failures += status.Failed
		fmt.Fprintf(table, "\t%s (%s)", consumer.Name(), status.Mode)
	}
	for e, err := range store.Events(ctx, stream.Filter{}) {
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "\n%d\t%s\t%s", e.Offset, e.Type, e.Sequence)
		for _, consumer := range all {
			outcome, err := consumer.Outcome(ctx, e)
			if err != nil {
				return err
			}
			fmt.Fprint(table, "\t", describe(outcome))
		}
	}
	fmt.Fprintf(table, "\n\nThe consumers' handlers failed %d times on the way.\n", failures)
	return table.Flush()
}

func caughtUp(ctx context.Context, consumer *consumers.Consumer) (consumers.Status, error) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		if status, err := consumer.Status(ctx); err != nil || status.Running && status.Lag == 0 {
			return status, err
		}
	}
}

func describe(outcome consumers.Outcome) string {
	switch outcome.Fate {
	case consumers.NotSelected:
		return "-"
	case consumers.Stale:
		return "dropped as stale"
	case consumers.Dead:
		return "dead letter: " + outcome.Error
	}
	return string(outcome.Fate)
}

// Package demo drives a real bridge with stand-ins for its senders, and reports
// what the store then holds.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/internal/sandbox"
)

// Run plays the story and prints the outcome. With keep it then goes on
// sending until ctx ends.
func Run(ctx context.Context, out io.Writer, keep bool) (err error) {
	dir, err := os.MkdirTemp("", "bridge-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	box, err := sandbox.Start(ctx, dir, "", zerolog.Nop())
	if err != nil {
		return err
	}
	defer box.Close()
	stop, err := consume(ctx, box.Store())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()

	fmt.Fprintf(out, "A bridge is receiving on %s, from stand-ins for Confirmo and 6MM.\n\n", box.Addr())
	if err := play(ctx, out, box); err != nil {
		return err
	}
	if err := reportConsumers(ctx, out, box.Store()); err != nil || !keep {
		return err
	}
	link, err := box.ConsoleLink()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nStill serving, with live traffic; stop with Ctrl-C. Open the console, or try a command:\n  %s\n  bridge --config %s events --follow\n",
		link, box.Config.File())
	return traffic(ctx, box)
}

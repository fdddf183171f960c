// Command bridge receives signed webhooks into NATS JetStream and runs durable
// consumers on them.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/bridge/bridge/conf"
)

type commands struct {
	Config string `short:"c" placeholder:"FILE" default:"${config}" env:"BRIDGE_CONFIG" help:"The config file (default: ${config})."`

	Demo  demoCmd  `cmd:"" group:"Start" help:"Run the whole pipeline against local stand-ins for the senders."`
	Init  initCmd  `cmd:"" group:"Start" help:"Write a config for the given senders."`
	Check checkCmd `cmd:"" group:"Start" help:"Validate the config."`
	Serve serveCmd `cmd:"" group:"Start" help:"Receive webhooks and run the configured consumers."`
	Send  sendCmd  `cmd:"" group:"Start" help:"Sign a test event and post it to the running bridge."`

	Senders    sendersCmd    `cmd:"" group:"Inspect" help:"List the built-in senders, or print one."`
	Verify     verifyCmd     `cmd:"" group:"Inspect" help:"Say whether a captured request's signature and time hold, and if not, why."`
	Console    consoleCmd    `cmd:"" group:"Inspect" help:"Print the link that signs you in to the web console."`
	Events     eventsCmd     `cmd:"" group:"Inspect" help:"List stored events."`
	Quarantine quarantineCmd `cmd:"" group:"Inspect" help:"List, release or drop verified requests that did not become events."`

	Consumers consumersCmd `cmd:"" group:"Consume" help:"List, pause, resume or remove consumers."`
	State     stateCmd     `cmd:"" group:"Consume" help:"Show the last applied sequence of each resource, or the events dropped."`
	Dead      deadCmd      `cmd:"" group:"Consume" help:"List, retry or drop dead letters."`
	Replay    replayCmd    `cmd:"" group:"Consume" help:"Hand stored events to a consumer again."`

	Backup  backupCmd  `cmd:"" group:"Store" help:"Copy everything that is stored into one file."`
	Restore restoreCmd `cmd:"" group:"Store" help:"Put a backup into an empty store."`
	Prune   pruneCmd   `cmd:"" group:"Store" help:"Remove old events that every consumer has finished."`
	Store   storeCmd   `cmd:"" group:"Store" help:"Check the store for damage, or repair it."`

	Schema     schemaCmd     `cmd:"" group:"Other" help:"Print the config's JSON Schema, for editors."`
	Completion completionCmd `cmd:"" group:"Other" help:"Print the completion script for a shell."`
	Version    versionCmd    `cmd:"" group:"Other" help:"Print the version."`
}

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	var cli commands
	parser := kong.Must(&cli,
		kong.Name("bridge"),
		kong.Description("Turns signed webhooks into a durable, deduplicated, ordered event stream."),
		kong.Vars{"config": conf.DefaultFile},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
	)
	if completed(parser) {
		return 0
	}
	if len(args) == 0 || args[0] == "help" {
		args = append(args[min(1, len(args)):], "--help")
	}
	command, err := parser.Parse(args)
	if err != nil {
		report(fmt.Errorf("%w\nrun `bridge --help` for usage", err))
		return 2
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	command.BindTo(ctx, (*context.Context)(nil))
	if err := command.Run(&env{configFile: cli.Config, in: os.Stdin, out: os.Stdout, err: os.Stderr}); err != nil {
		report(err)
		return 1
	}
	return 0
}

func report(err error) {
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(os.Stderr, "bridge:", printable(strings.TrimSuffix(line, "\n")))
	}
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/backup"
	"github.com/bridge/bridge/internal/integrity"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/seal"
	"github.com/bridge/bridge/internal/storage"
)

type storeCmd struct {
	Check  storeCheckCmd  `cmd:"" help:"Read everything that is stored, on every replica, and list what is damaged or missing."`
	Repair storeRepairCmd `cmd:"" help:"Bring back what is missing, from files that were set aside or from a backup."`
}

type storeCheckCmd struct {
	JSON bool `help:"Print one JSON object for each finding."`
}

func (c *storeCheckCmd) Run(ctx context.Context, env *env) error {
	config, err := conf.LoadStore(env.configFile)
	if err != nil {
		return err
	}
	return env.withStoreOf(ctx, config, func(store *storage.Storage, out io.Writer) error {
		files, err := env.scrub(ctx, config, store)
		if err != nil {
			return err
		}
		progress, finish := env.progressBar("checking")
		report, err := integrity.Check(ctx, store.Store, integrity.Progress(progress))
		if finish(); err != nil {
			return err
		}
		report.Findings = append(report.Findings, files.findings...)
		if c.JSON {
			findings := listing[integrity.Finding, integrity.Finding]{record: func(f integrity.Finding) integrity.Finding { return f }}
			err = findings.print(out, format{JSON: true}, each(report.Findings))
		} else {
			printReport(out, report)
		}
		return errors.Join(err, nextSteps(report, "run `bridge store repair`, with --from BACKUP if you have one"))
	})
}

type storeRepairCmd struct {
	From    string `placeholder:"BACKUP" help:"Also take what is missing from this backup."`
	KeyFile string `placeholder:"FILE" help:"Decrypt the backup with the key in this file. The default is the config's keys."`
	Force   bool   `help:"Take from a backup that nothing shows to be of this store."`
	Accept  bool   `help:"Record that whatever cannot be brought back is gone, so that the alarms stop."`
}

func (c *storeRepairCmd) Run(ctx context.Context, env *env) error {
	config, err := conf.LoadStore(env.configFile)
	if err != nil {
		return err
	}
	opts := integrity.RepairOptions{Accept: c.Accept, Force: c.Force}
	if c.From != "" {
		if opts.Backup, err = openBackup(ctx, config, c.From, c.KeyFile); err != nil {
			return err
		}
		defer opts.Backup.Close()
	}
	return env.withStoreOf(ctx, config, func(store *storage.Storage, out io.Writer) error {
		files, err := env.scrub(ctx, config, store)
		if err != nil {
			return err
		}
		progress, finish := env.progressBar("checking")
		opts.SetAside, opts.Progress = files.setAside, integrity.Progress(progress)
		outcome, err := integrity.Repair(ctx, store.Store, opts)
		finish()
		if printRepairs(out, outcome); ctx.Err() != nil {
			return errors.New("interrupted; what was recovered so far stays, so run it again to go on")
		} else if err != nil {
			return err
		}
		outcome.Findings = append(outcome.Findings, files.findings...)
		printReport(out, outcome.Report)
		return nextSteps(outcome.Report, "run `bridge store repair --from BACKUP` with a backup that has the rest, "+
			"or have the senders resend it and run `bridge store repair --accept`")
	})
}

// openBackup opens a backup with the key in keyFile, or else with the config's.
func openBackup(ctx context.Context, config *conf.Config, path, keyFile string) (*backup.File, error) {
	keys, err := config.EncryptionKeys()
	if keyFile != "" {
		keys = make([]string, 1)
		keys[0], err = seal.ReadKey(keyFile)
	}
	if err != nil {
		return nil, err
	}
	return backup.Open(ctx, path, keys)
}

func printRepairs(out io.Writer, outcome integrity.Outcome) {
	for _, name := range slices.Sorted(maps.Keys(outcome.Rebuilt)) {
		r := outcome.Rebuilt[name]
		fmt.Fprintf(out, "rebuilt the state of consumer %s: %s queued, of which %d may be delivered a second time, and %s\n",
			printable(name), counted(r.Queued, "event"), r.Uncertain, counted(r.Dead, "new dead letter"))
		for _, unknown := range r.Unknown {
			fmt.Fprintln(out, " ", printable(unknown))
		}
	}
	for _, part := range ledger.Parts {
		if count := outcome.Recovered[part]; count > 0 {
			fmt.Fprintln(out, "recovered", part.Counted(count))
		}
		if count := outcome.Accepted[part]; count > 0 {
			fmt.Fprintln(out, "accepted the loss of", part.Counted(count))
		}
	}
}

func printReport(out io.Writer, report integrity.Report) {
	for _, f := range report.Findings {
		fmt.Fprintln(out, printable(f.Detail))
	}
	if len(report.Findings) > 0 {
		return
	}
	where := ""
	if report.Replicas > 1 {
		where = fmt.Sprintf(", on %d replicas", report.Replicas)
	}
	fmt.Fprintf(out, "the store is whole: %s%s\n", contents(backup.Summary{Events: report.Events, Quarantined: report.Quarantined, Consumers: report.Consumers}), where)
}

// nextSteps returns an error that says what to do, unless the store is whole.
func nextSteps(report integrity.Report, forLosses string) error {
	var steps []string
	for _, f := range report.Findings {
		step := forLosses
		switch {
		case f.Kind == kindFile:
			step = "take a backup, restart `bridge serve` to mend the file, and check again"
		case f.Kind == integrity.KindReplica && f.Count > 0:
			step = integrity.ReplicaAdvice
		case f.Kind == integrity.KindReplica:
			step = "check again when every server is up and has caught up"
		}
		if !slices.Contains(steps, step) {
			steps = append(steps, step)
		}
	}
	if len(steps) == 0 {
		return nil
	}
	return fmt.Errorf("the store is not whole\n%s", strings.Join(steps, "\n"))
}

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/backup"
	"github.com/bridge/bridge/internal/storage"
)

type restoreCmd struct {
	File    string `arg:"" help:"The file that backup wrote."`
	KeyFile string `placeholder:"FILE" help:"Decrypt with the key in this file. The default is the config's keys."`
	DryRun  bool   `help:"Only check that the file is whole, and say what it holds."`
}

func (c *restoreCmd) Run(ctx context.Context, env *env) error {
	config, err := conf.LoadStore(env.configFile)
	if err != nil {
		return err
	}
	file, err := openBackup(ctx, config, c.File, c.KeyFile)
	if err != nil {
		return err
	}
	defer file.Close()
	for _, gap := range file.Gaps {
		fmt.Fprintln(env.err, "the store was damaged when this backup was taken:", printable(gap))
	}
	if c.DryRun {
		fmt.Fprintf(env.out, "%s is whole and holds %s, as of %s\n", printable(c.File), contents(file.Summary), timestamp(file.Taken))
		return nil
	}

	progress, finish := env.progressBar("restoring")
	err = storage.Restore(ctx, config, file, progress)
	if finish(); errors.Is(err, backup.ErrNotEmpty) {
		return fmt.Errorf("%w\nnothing was changed; restore into a new data_dir, or a NATS that no bridge has stored events in", err)
	} else if err != nil {
		return err
	}
	fmt.Fprintf(env.out, "restored %s, as of %s\n", contents(file.Summary), timestamp(file.Taken))
	return nil
}

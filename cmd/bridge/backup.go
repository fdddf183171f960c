package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/backup"
	"github.com/bridge/bridge/internal/seal"
	"github.com/bridge/bridge/internal/storage"
)

type backupCmd struct {
	File    string `arg:"" help:"The file to write."`
	Force   bool   `help:"Replace the file if it exists."`
	KeyFile string `placeholder:"FILE" help:"Encrypt with the key in this file. The default is the key of an encrypted store."`
}

func (c *backupCmd) Run(ctx context.Context, env *env) error {
	config, err := conf.LoadStore(env.configFile)
	if err != nil {
		return err
	}
	key, err := c.key(config)
	if err != nil {
		return err
	}
	store, err := storage.ForCommand(ctx, config)
	if err != nil {
		return err
	}
	defer store.Close()
	if _, err := env.scrub(ctx, config, store); err != nil {
		return err
	}
	progress, finish := env.progressBar("backing up")
	summary, err := backup.Save(ctx, store.Store, c.File, backup.Options{Key: key, Overwrite: c.Force, Progress: progress})
	store.Close()
	if finish(); errors.Is(err, backup.ErrExists) {
		return fmt.Errorf("%w; choose another name, or pass --force", err)
	} else if err != nil {
		return err
	}
	note := ""
	if key != "" {
		note = ", encrypted"
	}
	fmt.Fprintf(env.out, "wrote %s to %s%s\n", contents(summary), printable(c.File), note)
	if len(summary.Gaps) > 0 {
		return fmt.Errorf("the store is damaged, and the backup lacks what it has lost:\n%s\nkeep your older backups, and run `bridge store check`", strings.Join(summary.Gaps, "\n"))
	}
	return nil
}

// key returns the key to encrypt with, or "" for none.
func (c *backupCmd) key(config *conf.Config) (string, error) {
	if c.KeyFile != "" {
		return seal.ReadKey(c.KeyFile)
	}
	// A running bridge would hand over its events whatever the config says now. Then
	// a missing key would leave them in the clear, and a mistyped one unreadable.
	keys, err := storage.Keys(config)
	if err != nil || len(keys) == 0 {
		return "", err
	}
	return keys[0], nil
}

func contents(s backup.Summary) string {
	return fmt.Sprintf("%s, %s and %s", counted(s.Events, "event"), counted(s.Quarantined, "quarantined request"), counted(uint64(s.Consumers), "consumer"))
}

// progressBar counts events on a terminal, until finish. Elsewhere progress is nil.
func (e *env) progressBar(title string) (progress backup.Progress, finish func()) {
	if !isTerminal(e.err) {
		return nil, func() {}
	}
	var bar *progressbar.ProgressBar
	progress = func(done, total uint64) {
		if bar == nil {
			bar = newBar(e.err, title, total)
		}
		bar.ChangeMax64(int64(max(done, total)))
		_ = bar.Set64(int64(done))
	}
	return progress, func() {
		if bar != nil {
			fmt.Fprintln(e.err)
		}
	}
}

func newBar(out io.Writer, title string, total uint64) *progressbar.ProgressBar {
	return progressbar.NewOptions64(int64(total), progressbar.OptionSetWriter(out), progressbar.OptionSetDescription(title),
		progressbar.OptionShowCount(), progressbar.OptionSetWidth(24), progressbar.OptionThrottle(100*time.Millisecond))
}

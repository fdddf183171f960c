package main

import (
	"cmp"
	"context"
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/app"
)

type serveCmd struct{}

func (*serveCmd) Run(ctx context.Context, env *env) error {
	config, err := conf.Load(env.configFile)
	if err != nil {
		return err
	}
	log := newLogger(env.err, config.Log)
	bridge, err := app.Start(ctx, config, log)
	if err != nil {
		return err
	}
	defer bridge.Close()
	select {
	case err := <-bridge.Failed():
		return err
	case <-ctx.Done():
		log.Info().Msg("stopping")
		return nil
	}
}

func newLogger(file *os.File, config conf.Log) zerolog.Logger {
	var out io.Writer = file
	if config.Format == "text" || (config.Format == "" && isTerminal(file)) {
		out = zerolog.ConsoleWriter{Out: file, TimeFormat: time.TimeOnly, NoColor: !isTerminal(file)}
	}
	level, _ := zerolog.ParseLevel(string(cmp.Or(config.Level, "info"))) // conf has checked it
	return zerolog.New(out).Level(level).With().Timestamp().Logger()
}

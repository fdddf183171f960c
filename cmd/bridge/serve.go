package main

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/app"
)

type serveCmd struct{}

func (*serveCmd) Run(ctx context.Context, env *env) error {
	// Caught first and never let go: a SIGHUP would otherwise end a start or a
	// shutdown. One that comes during the start waits here.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)

	config, err := conf.Load(env.configFile)
	if err != nil {
		return err
	}
	go boundMemory(ctx)
	log := newLogger(env.err, config.Log)
	bridge, err := app.Start(ctx, config, log)
	if err != nil {
		return err
	}
	defer bridge.Close()
	for {
		select {
		case <-hangups:
			reload(ctx, bridge, log)
		case err := <-bridge.Failed():
			return err
		case <-ctx.Done():
			log.Info().Msg("stopping")
			return nil
		}
	}
}

// reload reports at any log level, as an operator has asked and waits for the answer.
func reload(ctx context.Context, bridge *app.App, log zerolog.Logger) {
	needRestart, err := bridge.Reload(ctx)
	if err != nil {
		log.Error().Err(err).Msg("reload refused; the old config is still running")
		return
	}
	config := bridge.Config()
	setLogLevel(config.Log)
	level, message := zerolog.InfoLevel, "reloaded"
	entry := log.Log().Strs("sources", config.SourceNames()).Strs("consumers", config.ConsumerNames())
	if len(needRestart) > 0 {
		level, message = zerolog.WarnLevel, "reloaded, but some changes need a restart"
		entry.Strs("need_restart", needRestart)
	}
	entry.Stringer(zerolog.LevelFieldName, level).Msg(message)
}

func newLogger(file *os.File, config conf.Log) zerolog.Logger {
	var out io.Writer = file
	if config.Format == "text" || (config.Format == "" && isTerminal(file)) {
		out = zerolog.ConsoleWriter{Out: file, TimeFormat: time.TimeOnly, NoColor: !isTerminal(file)}
	}
	setLogLevel(config)
	return zerolog.New(out).With().Timestamp().Logger()
}

// setLogLevel sets the process's level, which reaches every copy of the logger.
func setLogLevel(config conf.Log) {
	level, _ := zerolog.ParseLevel(string(cmp.Or(config.Level, "info"))) // conf has checked it
	zerolog.SetGlobalLevel(level)
}

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/capture"
	"github.com/bridge/bridge/internal/textfile"
	"github.com/bridge/bridge/senders"
)

type verifyCmd struct {
	Source  string `required:"" placeholder:"NAME" help:"The source that the request was sent to."`
	Request string `required:"" placeholder:"FILE" help:"The raw HTTP request: its first line, headers, a blank line and the body."`
	At      *int64 `placeholder:"UNIX" help:"When the request arrived, in Unix seconds. The default is now."`
}

func (c *verifyCmd) Run(ctx context.Context, env *env) error {
	config, err := conf.Load(env.configFile)
	if err != nil {
		return err
	}
	source, err := config.NewSource(c.Source, conf.LargestBody)
	if err != nil {
		return err
	}
	routing, err := config.Routes(conf.LargestBody)
	if err != nil {
		return err
	}
	file, err := textfile.Read(c.Request, capture.MaxSize)
	if err != nil {
		return err
	}
	captured, err := capture.Parse([]byte(file))
	if err != nil {
		return fmt.Errorf("%s: %w", c.Request, err)
	}
	at := time.Now()
	if c.At != nil {
		if at = time.Unix(*c.At, 0); at.Year() > 9999 {
			return errors.New("--at is in seconds; this looks like milliseconds")
		}
	}

	diagnosis, assumed := captured.Diagnose(ctx, source, routing.Sources, at)
	if assumed != "" {
		fmt.Fprintln(env.out, "Assuming that", assumed+".")
	}
	if !diagnosis.Valid {
		return fmt.Errorf("not valid for %s: %s\n%s", c.Source, diagnosis.Problem, diagnosis.Fix)
	}
	fmt.Fprintf(env.out, "Valid for %s: %s.\n", c.Source, held(source.Sender()))
	return nil
}

func held(sender senders.Description) string {
	if sender.Summary().Timed {
		return "the signature holds, and so does any time that it covers"
	}
	return "the signature holds; this sender signs no time"
}

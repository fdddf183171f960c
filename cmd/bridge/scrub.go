package main

import (
	"context"
	"fmt"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/integrity"
	"github.com/bridge/bridge/internal/storage"
	"github.com/bridge/bridge/stream/embedded"
)

// scrub sets the embedded server's damaged files aside, before reading them makes
// NATS cut them short, and returns a reader of all such files. An external server
// has none that the bridge can see.
func (e *env) scrub(ctx context.Context, config *conf.Config) (setAside func(stream string) integrity.Messages, err error) {
	if _, external := config.NATS.External(); external {
		return nil, nil
	}
	keys, err := storage.Keys(config)
	if err != nil {
		return nil, err
	}
	damaged, err := embedded.Scrub(ctx, config.DataDir, keys, func(int) {})
	for _, file := range damaged {
		fmt.Fprintf(e.err, "%s is damaged: %s; the next start of `bridge serve` mends it\n", printable(file.Path), printable(file.Problem))
	}
	return func(stream string) integrity.Messages { return embedded.SetAside(config.DataDir, keys, stream) }, err
}

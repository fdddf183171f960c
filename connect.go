// Package bridge connects a Go program to the events of a running bridge.
//
// [Connect] reads the bridge's own config file and returns the store, which is
// all that package consumers needs to run a durable consumer.
package bridge

import (
	"context"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/stream"
)

// Connect opens the store that a config file describes: the embedded server of
// a running `bridge serve`, with the credentials in its data folder, or the
// external NATS. The senders' secrets need not be set. Close the store when you
// are done.
//
// Without a config file, use [stream.DialDir] or [stream.Dial].
func Connect(ctx context.Context, configFile string) (*stream.Store, error) {
	config, err := conf.LoadStore(configFile)
	if err != nil {
		return nil, err
	}
	if server, external := config.NATS.External(); external {
		return stream.Dial(ctx, server)
	}
	return stream.DialDir(ctx, config.DataDir)
}

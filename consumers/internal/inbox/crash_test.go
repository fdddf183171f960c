package inbox_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

// childArg makes the test binary a consumer that is killed at a given point.
const childArg = "consume"

const (
	beforeCommit = "before the commit"
	beforeAck    = "between the commit and the ack"
)

var config = consumers.Config{Name: "ledger", Sources: []string{"shop"}, Lease: 500 * time.Millisecond}

func runChild(backend, address, dataDir, point string) {
	ctx := context.Background()
	store, err := stream.DialDir(ctx, dataDir)
	if err != nil {
		panic(err)
	}
	p, err := connect(backend, address)
	if err != nil {
		panic(err)
	}
	reach := func(here string) error {
		if here == point {
			fmt.Print(here)
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
			select {}
		}
		return nil
	}
	handle := p.inbox(func() error { return reach(beforeCommit) })
	panic(consumers.Run(ctx, store, config, func(ctx context.Context, d *consumers.Delivery) error {
		if err := handle(ctx, d); err != nil {
			return err
		}
		return reach(beforeAck)
	}))
}

func TestKilledConsumerTakesEffectOnce(t *testing.T) {
	onEveryInbox(t, func(t *testing.T, db *database) {
		nats := streamtest.New(t)
		for _, d := range deliveries(consumers.Every, "a first", "a second") {
			_, err := nats.Append(t.Context(), d.Event)
			require.NoError(t, err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		crash := func(point string) {
			output, err := exec.CommandContext(ctx, os.Args[0], childArg, db.backend, db.address, nats.Dir, point).CombinedOutput()
			require.Error(t, err)
			require.Equal(t, point, string(output))
		}
		crash(beforeCommit)
		require.Empty(t, db.effects())
		crash(beforeAck)
		require.Equal(t, []string{"a first"}, db.effects())

		var handed []string
		handle := db.inbox(succeed)
		require.NoError(t, consumers.Run(ctx, nats.Store, config, func(ctx context.Context, d *consumers.Delivery) error {
			err := handle(ctx, d)
			if handed = append(handed, d.ID); err == nil && d.ID == "a second" {
				cancel()
			}
			return err
		}))
		require.Equal(t, "a first", handed[0], "the committed event was not handed over again")
		require.Equal(t, []string{"a first", "a second"}, db.effects())
	})
}

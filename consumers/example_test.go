package consumers_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/bridge/bridge"
	"github.com/bridge/bridge/consumers"
)

func ExampleRun() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	store, err := bridge.Connect(ctx, "bridge.yaml")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	config := consumers.Config{Name: "entitlements", Sources: []string{"subscriptions"}, Mode: consumers.Latest}
	err = consumers.Run(ctx, store, config, func(_ context.Context, d *consumers.Delivery) error {
		var body struct{ Data struct{ Status string } }
		if err := d.Decode(&body); err != nil {
			return consumers.Permanent(err)
		}
		fmt.Println(d.ResourceID, "is now", body.Data.Status)
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}

// This handler starts a job elsewhere once, and then looks at it every minute.
func ExampleSnooze() {
	var _ consumers.Handler = func(ctx context.Context, d *consumers.Delivery) error {
		if d.Checkpoint() == nil {
			job, err := startExport(ctx, d.Key())
			if err != nil {
				return err
			}
			if err := d.SaveCheckpoint(ctx, []byte(job)); err != nil {
				return err
			}
		}
		if done, err := exportDone(ctx, string(d.Checkpoint())); done || err != nil {
			return err
		}
		return consumers.Snooze(time.Minute)
	}
}

func startExport(context.Context, string) (job string, err error) { return "", errors.ErrUnsupported }
func exportDone(context.Context, string) (bool, error)            { return false, errors.ErrUnsupported }

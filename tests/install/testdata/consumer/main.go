// Command consumer is a merchant's program in a module of its own. It prints
// the id of each event of the source 6mm.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/bridge/bridge"
	"github.com/bridge/bridge/consumers"
)

func main() {
	ctx := context.Background()
	store, err := bridge.Connect(ctx, "bridge.yaml")
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(consumers.Run(ctx, store, consumers.Config{Name: "own", Sources: []string{"6mm"}},
		func(_ context.Context, d *consumers.Delivery) error {
			fmt.Println("handled", d.ID)
			return nil
		}))
}

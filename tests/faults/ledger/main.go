// Command ledger is the merchant's own program in the fault suite. It appends
// each event to a table through the SQL inbox. The table has no unique key, so
// an event that took effect twice would show.
//
//	ledger CONFIG POSTGRES-URL
package main

import (
	"context"
	"crypto/sha256"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/rs/zerolog"

	"github.com/bridge/bridge"
	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/postgres"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: ledger CONFIG POSTGRES-URL")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(configFile, databaseURL string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	pool, err := pgxpool.New(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer pool.Close()
	store, err := bridge.Connect(ctx, configFile)
	if err != nil {
		return err
	}
	defer store.Close()
	return consumers.Run(ctx, store, consumers.Config{
		Name: "ledger", Sources: []string{"subscriptions", "funds"}, Mode: consumers.Every,
		Retry: consumers.Retry{Attempts: 1_000_000, Min: 100 * time.Millisecond, Max: 4 * time.Second},
		Log:   zerolog.New(os.Stderr).With().Timestamp().Logger(),
	}, postgres.Inbox(pool, book))
}

func book(ctx context.Context, tx pgx.Tx, d *consumers.Delivery) error {
	began, sum := time.Now(), sha256.Sum256(d.Body)
	_, err := tx.Exec(ctx, `INSERT INTO effects (consumer, id, stream_offset, body_sum, resource, stale, began) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		d.Consumer, d.ID, d.Offset, sum[:], d.ResourceID, d.Stale, began)
	return err
}

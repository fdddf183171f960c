package postgres_test

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bridge/bridge"
	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/postgres"
	"github.com/bridge/bridge/senders/confirmo"
)

func ExampleInbox() {
	ctx := context.Background()
	store, err := bridge.Connect(ctx, "bridge.yaml")
	if err != nil {
		log.Fatal(err)
	}
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}

	handler := postgres.Inbox(pool, func(ctx context.Context, tx pgx.Tx, d *consumers.Delivery) error {
		var e confirmo.Envelope[confirmo.Payment]
		if err := d.Decode(&e); err != nil {
			return consumers.Permanent(err)
		}
		_, err := tx.Exec(ctx, `UPDATE accounts SET paid_cycles = paid_cycles + 1 WHERE subscription = $1`, e.ResourceID)
		return err
	})
	err = consumers.Run(ctx, store, consumers.Config{
		Name: "payments", Sources: []string{"subscriptions"}, Types: []string{confirmo.PaymentSucceeded}, Mode: consumers.Every,
	}, handler)
	log.Fatal(err)
}

func ExampleBatchInbox() {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}

	handler := postgres.BatchInbox(pool, func(d *consumers.Delivery) ([]postgres.Statement, error) {
		return []postgres.Statement{
			{SQL: `UPDATE accounts SET paid_cycles = paid_cycles + 1 WHERE subscription = $1`, Args: []any{d.ResourceID}},
		}, nil
	})
	_ = handler // for consumers.Run
}

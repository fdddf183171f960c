// Command merchant is a starting point for a merchant's own consumers. It keeps
// subscriptions, funds and risk warnings in SQLite, beside a running
// `bridge serve`. README.md describes its rules.
package main

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/bridge/bridge"
	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/sqlite"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders/sixmm"
)

//go:embed schema.sql
var schema string

func main() {
	configFile := flag.String("config", "bridge.yaml", "the running bridge's config")
	dbFile := flag.String("db", "merchant.db", "the SQLite database")
	flag.Parse()

	log := zerolog.New(zerolog.ConsoleWriter{Out: os.Stderr}).With().Timestamp().Logger()
	api := agentAPI{url: os.Getenv("SIXMM_API_URL"), agentCode: os.Getenv("SIXMM_AGENT_CODE"), secret: os.Getenv("SIXMM_SECRET")}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	db, err := openDatabase(*dbFile)
	if err == nil {
		err = errors.Join(run(ctx, *configFile, db, funding{db: db, api: api, interval: time.Second, patience: 24 * time.Hour}, log), db.Close())
	}
	if err != nil {
		log.Fatal().Err(err).Msg("stopped")
	}
}

func openDatabase(file string) (*sql.DB, error) {
	db, err := sqlite.Open(file)
	if err != nil {
		return nil, err
	}
	if _, err := db.Exec(schema); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", file, err), db.Close())
	}
	return db, nil
}

// run works until ctx ends. Each consumer has its own position, retries and
// dead letters, so trouble in one holds up no other.
func run(ctx context.Context, configFile string, db *sql.DB, funding funding, log zerolog.Logger) error {
	if funding.api.url == "" || funding.api.agentCode == "" || funding.api.secret == "" {
		return errors.New("set SIXMM_API_URL, SIXMM_AGENT_CODE and SIXMM_SECRET, which are needed to confirm funding orders")
	}
	store, err := bridge.Connect(ctx, configFile)
	if err != nil {
		return err
	}
	defer store.Close()

	group, ctx := errgroup.WithContext(ctx)
	consume := func(name, source string, mode consumers.Mode, types event.Types, handle consumers.Handler) {
		config := consumers.Config{Name: name, Sources: []string{source}, Mode: mode, Types: types, Log: log}
		group.Go(func() error { return consumers.Run(ctx, store, config, handle) })
	}
	consume("subscriptions", "subscriptions", consumers.Latest, lifecycleTypes, sqlite.Inbox(db, saveSubscription))
	consume("payments", "subscriptions", consumers.Every, paymentTypes, sqlite.Inbox(db, savePayment))
	consume("funds", "funds", consumers.Every, transferTypes, sqlite.Inbox(db, settleTransfer))
	consume("risk", "funds", consumers.Every, event.Types{sixmm.LiquidationWarning}, sqlite.Inbox(db, saveWarning))
	consume("funding", fundingSource, consumers.Every, nil, funding.confirm)
	group.Go(func() error { return funding.announce(ctx, store, log) })
	return group.Wait()
}

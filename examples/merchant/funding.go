package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/sqlite"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders/sixmm"
	"github.com/bridge/bridge/stream"
)

// fundingSource is the source of the events that this program writes itself.
const fundingSource = "funding-orders"

// funding confirms funding orders, for which 6MM promises no webhook. Each one
// becomes an event, so the polling is a consumer's work like any other: it
// survives restarts, and an operator can see and retry it.
type funding struct {
	db  *sql.DB
	api agentAPI
	// interval is the first wait between two queries. It doubles up to 64 times that.
	interval time.Duration
	// patience is how long an order may stay unconfirmed before a person must look.
	patience time.Duration
}

// announce puts each new funding order in the stream, until ctx ends.
func (f funding) announce(ctx context.Context, store *stream.Store, log zerolog.Logger) error {
	for {
		err := f.announceNext(ctx, store)
		if err == nil {
			continue
		}
		if !errors.Is(err, sql.ErrNoRows) && ctx.Err() == nil {
			log.Warn().Err(err).Msg("could not announce a funding order; will retry")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(f.interval):
		}
	}
}

// announceNext may repeat an order after a crash. The stream drops the repeat.
func (f funding) announceNext(ctx context.Context, store *stream.Store) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var no string
	if err := f.db.QueryRowContext(ctx, `SELECT order_no FROM orders WHERE NOT announced AND direction NOT IN ('IN', 'OUT') LIMIT 1`).Scan(&no); err != nil {
		return err
	}
	if _, err := store.Append(ctx, event.Event{Source: fundingSource, ID: no, Type: "funding.ordered", ReceivedAt: time.Now()}); err != nil {
		return err
	}
	_, err := f.db.ExecContext(ctx, `UPDATE orders SET announced = 1 WHERE order_no = ?`, no)
	return err
}

// confirm asks 6MM until an order has ended. It asks outside any transaction,
// and enters the inbox only with the result.
func (f funding) confirm(ctx context.Context, d *consumers.Delivery) error {
	o, err := loadOrder(ctx, f.db, d.ID)
	if err != nil {
		return err
	}
	finish := func(write sqlite.Handler) error { return sqlite.Inbox(f.db, write)(ctx, d) }

	r, err := f.api.queryWalletTransfer(ctx, o.no, o.environment)
	switch {
	case err == nil && (r.status == sixmm.Success || r.status == sixmm.Failed):
		return finish(func(ctx context.Context, tx *sql.Tx, d *consumers.Delivery) error {
			o, err := loadOrder(ctx, tx, o.no) // It may have changed during the query.
			if err != nil {
				return err
			}
			return o.settle(ctx, tx, d, r)
		})
	case time.Since(d.ReceivedAt) > f.patience:
		return finish(func(ctx context.Context, tx *sql.Tx, d *consumers.Delivery) error {
			return openReview(ctx, tx, d, o.no, "6MM has not confirmed the funding order")
		})
	case err != nil:
		return err // Not even "no such order" proves that it failed.
	default:
		return f.askLater(ctx, d)
	}
}

// askLater frees the worker and costs no attempt. The checkpoint is one byte,
// the number of doublings, so the waits go on growing across restarts.
func (f funding) askLater(ctx context.Context, d *consumers.Delivery) error {
	var doublings byte
	if saved := d.Checkpoint(); len(saved) > 0 {
		doublings = min(saved[0]+1, 6)
	}
	if err := d.SaveCheckpoint(ctx, []byte{doublings}); err != nil {
		return err
	}
	return consumers.Snooze(f.interval << doublings)
}

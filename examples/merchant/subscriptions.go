package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"maps"
	"slices"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders/confirmo"
)

var statusAfter = map[string]string{
	confirmo.SubscriptionCreated:   "created",
	confirmo.SubscriptionActivated: "active",
	confirmo.SubscriptionResumed:   "active",
	confirmo.SubscriptionPastDue:   "past_due",
	confirmo.SubscriptionCanceled:  "canceled",
	confirmo.SubscriptionExpired:   "expired",
}

// Payments share a subscription's sequence but say nothing of its status. In
// one consumer, an early payment would make the activation before it stale.
var (
	lifecycleTypes = slices.Sorted(maps.Keys(statusAfter))
	paymentTypes   = event.Types{confirmo.PaymentSucceeded, confirmo.PaymentFailed}
)

// saveSubscription runs in mode latest, so each call has newer state than the last.
func saveSubscription(ctx context.Context, tx *sql.Tx, d *consumers.Delivery) error {
	var e confirmo.Envelope[json.RawMessage]
	if err := d.Decode(&e); err != nil {
		return consumers.Permanent(err)
	}
	_, err := tx.ExecContext(ctx, `REPLACE INTO subscriptions (id, status, sequence, data) VALUES (?, ?, ?, ?)`,
		e.ResourceID, statusAfter[e.Type], e.Sequence, string(e.Data))
	return err
}

// savePayment runs in mode every, so a payment that arrives late still counts.
func savePayment(ctx context.Context, tx *sql.Tx, d *consumers.Delivery) error {
	var e confirmo.Envelope[confirmo.Payment]
	if err := d.Decode(&e); err != nil {
		return consumers.Permanent(err)
	}
	_, err := tx.ExecContext(ctx, `REPLACE INTO payments (subscription_id, sequence, payment_id, succeeded, amount) VALUES (?, ?, ?, ?, ?)`,
		e.ResourceID, e.Sequence, e.Data.ID, e.Type == confirmo.PaymentSucceeded, e.Data.Amount)
	return err
}

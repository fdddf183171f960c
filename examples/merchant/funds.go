package main

import (
	"context"
	"database/sql"
	"errors"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders/sixmm"
)

var transferTypes = event.Types{sixmm.TransferCompleted, sixmm.ReverseCompleted, sixmm.TransferDead}

// settleTransfer acts on a funds webhook. A signature proves only that 6MM sent
// it, so it counts only where it agrees with an order of ours.
func settleTransfer(ctx context.Context, tx *sql.Tx, d *consumers.Delivery) error {
	var t sixmm.Transfer
	if err := d.Decode(&t); err != nil {
		return consumers.Permanent(err)
	}
	switch {
	case d.Type == sixmm.TransferDead:
		return openReview(ctx, tx, d, t.OrderNo, "6MM could not find out how the transfer ended")
	case d.Type == sixmm.ReverseCompleted && t.TargetStatus == sixmm.Success:
		return nil // The money goes back with the original order's REVERSED, and only once.
	case d.Type == sixmm.ReverseCompleted:
		return openReview(ctx, tx, d, t.OrderNo, "the reversal did not succeed")
	}

	o, err := loadOrder(ctx, tx, t.OrderNo)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return openReview(ctx, tx, d, t.OrderNo, "no such local order")
	case err != nil:
		return err
	case o.isFunding():
		return nil // Only a query settles it; see funding.go.
	}
	return o.settle(ctx, tx, d, report{
		orderNo: t.OrderNo, sixmmID: t.OrderID.String(), environment: d.Environment, user: t.AgentUserID,
		direction: t.Direction, currency: t.Currency, amount: t.Amount, status: t.TargetStatus,
	})
}

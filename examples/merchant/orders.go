package main

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/senders/sixmm"
)

const (
	// places is how many decimal places 6MM's amounts have at most.
	places = 8
	// pending is the status of an order whose end is not known.
	pending sixmm.Status = "PENDING"
)

// accounts gives the two ends of each direction. The wallet is the user's
// balance with the merchant; the other two are at 6MM.
var accounts = map[sixmm.Direction]struct{ from, to string }{
	sixmm.In:              {"wallet", "contract"},
	sixmm.Out:             {"contract", "wallet"},
	"PARTNER_TO_FUNDING":  {"wallet", "funding"},
	"FUNDING_TO_PARTNER":  {"funding", "wallet"},
	"FUNDING_TO_CONTRACT": {"funding", "contract"},
	"CONTRACT_TO_FUNDING": {"contract", "funding"},
}

// order is what the merchant asked for. Money moves by it, never by 6MM's figures.
type order struct {
	no, environment, user, currency string
	direction                       sixmm.Direction
	units                           int64
	status                          sixmm.Status
	sixmmID                         string
}

// report is what 6MM says of an order, in a webhook or in answer to a query.
type report struct {
	orderNo, environment, user, currency string
	direction                            sixmm.Direction
	amount                               sixmm.Decimal
	status                               sixmm.Status
	// sixmmID is empty in the answer to a query.
	sixmmID string
}

type querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func loadOrder(ctx context.Context, db querier, no string) (order, error) {
	o := order{no: no}
	err := db.QueryRowContext(ctx, `SELECT environment, user_id, currency, direction, units, status, sixmm_id FROM orders WHERE order_no = ?`, no).
		Scan(&o.environment, &o.user, &o.currency, &o.direction, &o.units, &o.status, &o.sixmmID)
	return o, err
}

func (o order) isFunding() bool { return o.direction != sixmm.In && o.direction != sixmm.Out }

// mismatch names the first thing in which r differs from the order, or is empty.
func (o order) mismatch(r report) string {
	units, err := r.amount.Units(places)
	switch {
	case r.orderNo != o.no, o.sixmmID != "" && r.sixmmID != o.sixmmID:
		return "order"
	case r.environment != o.environment:
		return "environment"
	case r.user != o.user:
		return "user"
	case r.direction != o.direction:
		return "direction"
	case r.currency != o.currency:
		return "currency"
	case err != nil || units != o.units:
		return "amount"
	}
	return ""
}

// settle moves the order to the reported status, or opens a review.
func (o order) settle(ctx context.Context, tx *sql.Tx, d *consumers.Delivery, r report) error {
	if what := o.mismatch(r); what != "" {
		return openReview(ctx, tx, d, o.no, what+" differs from the local order")
	}
	var err error
	switch ends := accounts[o.direction]; {
	case o.status == r.status, o.status == sixmm.Reversed && r.status == sixmm.Success:
		return nil
	case o.status == pending && r.status == sixmm.Success:
		err = o.post(ctx, tx, "credit", ends.from, ends.to)
	case o.status == sixmm.Success && r.status == sixmm.Reversed:
		err = o.post(ctx, tx, "undo", ends.to, ends.from)
	case o.status == pending && (r.status == sixmm.Failed || r.status == sixmm.Reversed):
		// There is nothing to undo, and the status keeps a late SUCCESS from crediting.
	default:
		return openReview(ctx, tx, d, o.no, fmt.Sprintf("%s reported for an order that is %s", r.status, o.status))
	}
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `UPDATE orders SET status = ?, sixmm_id = ? WHERE order_no = ?`, r.status, r.sixmmID, o.no)
	return err
}

func (o order) post(ctx context.Context, tx *sql.Tx, entry, debited, credited string) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO ledger (order_no, entry, debited, credited) VALUES (?, ?, ?, ?)`, o.no, entry, debited, credited)
	return err
}

func openReview(ctx context.Context, tx *sql.Tx, d *consumers.Delivery, orderNo, reason string) error {
	_, err := tx.ExecContext(ctx, `REPLACE INTO reviews (event_id, order_no, reason) VALUES (?, ?, ?)`, d.ID, orderNo, reason)
	return err
}

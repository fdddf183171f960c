package main

import (
	"context"
	"database/sql"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/senders/sixmm"
)

// saveWarning keeps every warning. FIRST, UPGRADE and REMINDER are each owed to
// the user, so none is merged with another by user, episode or version.
func saveWarning(ctx context.Context, tx *sql.Tx, d *consumers.Delivery) error {
	var w sixmm.Warning
	if err := d.Decode(&w); err != nil {
		return consumers.Permanent(err)
	}
	_, err := tx.ExecContext(ctx, `
		REPLACE INTO warnings (environment, notification_id, user_id, type, severity, symbol, risk_ratio, occurred_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?)`,
		d.Environment, w.NotificationID, w.AgentUserID, w.EventType, w.Severity, w.Object.Symbol, w.RiskRatio, w.OccurredAt)
	return err
}

package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/internal/mirror"
)

var dialect = mirror.Dialect{
	Key: "text", Bytes: "blob", Time: "text",
	// A fixed width makes text order the order of time.
	TimeValue: func(t time.Time) any { return t.UTC().Format("2006-01-02T15:04:05.000000Z") },
	Both:      mirror.InsertEvent + ";" + mirror.UpsertResource,
}

// Sink returns a handler that adds each event to bridge_events, exactly once,
// and keeps the newest event of each resource in bridge_resources.
func Sink(db *sql.DB) consumers.Handler {
	schema := inboxSchema + dialect.Schema() + `CREATE INDEX IF NOT EXISTS bridge_resources_id ON bridge_resources (resource_id);`
	return newInbox(db, schema, func(ctx context.Context, tx *sql.Tx, d *consumers.Delivery) error {
		query, args := dialect.Write(d)
		if _, err := tx.ExecContext(ctx, query, args...); err != nil {
			return fmt.Errorf("store event: %w", err)
		}
		return nil
	})
}

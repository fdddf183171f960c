package postgres

import (
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/internal/mirror"
)

var dialect = mirror.Dialect{
	Key: `text COLLATE "C"`, Bytes: "bytea", Time: "timestamptz",
	TimeValue: func(t time.Time) any { return t },
	Both:      "WITH event AS (" + mirror.InsertEvent + ") " + mirror.UpsertResource,
}

// A B-tree would refuse a long id.
var sinkTables = tables{"bridge_events", dialect.Schema() + `
	CREATE INDEX IF NOT EXISTS bridge_resources_id ON bridge_resources USING hash (resource_id);`}

// Sink returns a handler that adds each event to bridge_events, exactly once,
// and keeps the newest event of each resource in bridge_resources.
func Sink(pool *pgxpool.Pool) consumers.Handler {
	b := &batcher{pool: pool, handle: func(d *consumers.Delivery) ([]Statement, error) {
		sql, args := dialect.Write(d)
		return []Statement{{sql, args}}, nil
	}}
	return withTables(pool, []tables{inboxTables, sinkTables}, b.apply)
}

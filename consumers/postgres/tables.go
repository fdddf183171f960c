package postgres

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/internal/inbox"
)

// tables are created together, unless the one named exists.
type tables struct{ name, schema string }

var inboxTables = tables{"bridge_inbox", `
	CREATE TABLE IF NOT EXISTS bridge_inbox (
		consumer      text COLLATE "C" NOT NULL,
		event_key     text COLLATE "C" NOT NULL,
		reapply       text COLLATE "C" NOT NULL,
		resource_key  text COLLATE "C" NOT NULL,
		sequence_kind smallint NOT NULL,
		sequence      bigint NOT NULL,
		applied_at    timestamptz NOT NULL DEFAULT now(),
		PRIMARY KEY (event_key, consumer, reapply)
	);
	CREATE INDEX IF NOT EXISTS bridge_inbox_sequence
		ON bridge_inbox (resource_key, consumer, sequence_kind, sequence) WHERE sequence_kind <> 0;`}

// withTables creates what is missing before handle runs. It looks first, so a
// role that may not create tables can use ones that were made for it.
func withTables(pool *pgxpool.Pool, all []tables, handle consumers.Handler) consumers.Handler {
	return inbox.WithSchema(func(ctx context.Context) error {
		for _, t := range all {
			if err := t.create(ctx, pool); err != nil {
				return err
			}
		}
		return nil
	}, handle)
}

func (t tables) create(ctx context.Context, pool *pgxpool.Pool) error {
	if exists, err := t.exist(ctx, pool); exists || err != nil {
		return err
	}
	// The statements are one transaction. A session that loses the race must stop
	// at the table: even an index that exists would wait for every open inbox
	// transaction, and hold up all new ones meanwhile.
	schema := strings.Replace(t.schema, "IF NOT EXISTS "+t.name+" ", t.name+" ", 1)
	_, err := pool.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('bridge tables'));`+schema)
	if err != nil {
		if exists, _ := t.exist(ctx, pool); exists {
			return nil
		}
	}
	return err
}

func (t tables) exist(ctx context.Context, pool *pgxpool.Pool) (exists bool, err error) {
	err = pool.QueryRow(ctx, `SELECT to_regclass($1) IS NOT NULL`, t.name).Scan(&exists)
	return exists, err
}

package sqlite

import (
	"database/sql"
	"net/url"
)

// Open returns the database in the file at path, which is created on first use.
// Commits are synced, other programs can read while it is written, and foreign
// keys are enforced.
//
// The pool has one connection, so that writers queue in order and do not poll
// for SQLite's lock. A [Handler] must therefore use its tx and never the pool.
func Open(path string) (*sql.DB, error) {
	settings := url.Values{
		"_txlock": {"immediate"},
		"_pragma": {"busy_timeout(1000)", "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(1)", "foreign_keys(1)"},
	}
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?"+settings.Encode())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	return db, nil
}

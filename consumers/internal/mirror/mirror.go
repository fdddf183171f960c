// Package mirror is the part of the SQL sink that no database changes: its two
// tables, and the statements that put an event in them.
package mirror

import (
	"bytes"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/internal/inbox"
	"github.com/bridge/bridge/event"
)

// Dialect is what the sink must know of a database.
type Dialect struct {
	// Key, Bytes and Time are column types.
	Key, Bytes, Time string
	// TimeValue returns the parameter for a Time column.
	TimeValue func(time.Time) any
	// Both runs [InsertEvent] and [UpsertResource] on one set of parameters.
	Both string
}

// Schema returns the statements that create bridge_events and bridge_resources.
func (dialect Dialect) Schema() string {
	columns := fmt.Sprintf(`
		consumer      text NOT NULL,
		event_key     %[1]s NOT NULL,
		resource_key  %[1]s NOT NULL,
		source        text NOT NULL,
		id            text NOT NULL,
		type          text NOT NULL,
		resource_type text NOT NULL,
		resource_id   text NOT NULL,
		sequence      bigint,
		stream_offset bigint NOT NULL,
		received_at   %[2]s NOT NULL,
		body          text,
		body_bytes    %[3]s`, dialect.Key, dialect.Time, dialect.Bytes)
	return `
		CREATE TABLE IF NOT EXISTS bridge_events (` + columns + `, stale boolean NOT NULL, PRIMARY KEY (event_key, consumer));
		CREATE TABLE IF NOT EXISTS bridge_resources (` + columns + `, PRIMARY KEY (resource_key, consumer));`
}

const (
	columns = `consumer, event_key, resource_key, source, id, type, resource_type, resource_id,
		sequence, stream_offset, received_at, body, body_bytes`
	// Between these comes the offset: $10, where the event is, or $15, where it first was.
	valuesBefore, valuesAfter = `$1, $2, $3, $4, $5, $6, $7, $8, $9, `, `, $11, $12, $13`

	// InsertEvent adds a row to bridge_events.
	InsertEvent = `INSERT INTO bridge_events (` + columns + `, stale) VALUES (` + valuesBefore + `$10` + valuesAfter + `, $14)
		ON CONFLICT DO NOTHING`

	// UpsertResource sets a row of bridge_resources. Where sequences do not decide,
	// the later arrival wins, so that a retried dead letter or a recovered event does
	// not overwrite what came after it. The time decides when offsets start again in
	// a new store, but not for a recovered event, whose time may be that of a resend.
	UpsertResource = `INSERT INTO bridge_resources AS held (` + columns + `) VALUES (` + valuesBefore + `$15` + valuesAfter + `)
		ON CONFLICT (resource_key, consumer) DO UPDATE SET
			event_key = excluded.event_key, id = excluded.id, type = excluded.type, sequence = excluded.sequence,
			stream_offset = excluded.stream_offset, received_at = excluded.received_at,
			body = excluded.body, body_bytes = excluded.body_bytes
		WHERE excluded.sequence > held.sequence OR excluded.stream_offset >= held.stream_offset
			OR (excluded.received_at > held.received_at AND excluded.stream_offset = $10)`
)

// Write returns the SQL that stores an event which the inbox admitted. The
// sender's text is only ever in the parameters.
func (dialect Dialect) Write(d *consumers.Delivery) (sql string, args []any) {
	var sequence, body, bodyBytes any
	if d.Sequence.Valid() {
		sequence = d.Sequence.Value
	}
	if utf8.Valid(d.Body) && bytes.IndexByte(d.Body, 0) < 0 {
		body = string(d.Body)
	} else {
		bodyBytes = d.Body
	}
	args = []any{
		d.Consumer, d.Key(), inbox.ResourceKey(d.Resource()), d.Source, text(d.ID), text(d.Type), text(d.ResourceType), text(d.ResourceID),
		sequence, int64(d.Offset), dialect.TimeValue(d.ReceivedAt), body, bodyBytes, d.Stale,
	}
	if d.Stale || d.ResourceID == "" {
		return InsertEvent, args
	}
	return dialect.Both, append(args, int64(d.OriginalOffset()))
}

// text percent-encodes a value that a text column would refuse or cut short.
func text(s string) string {
	if utf8.ValidString(s) && !strings.Contains(s, "\x00") {
		return s
	}
	return event.Escape(s)
}

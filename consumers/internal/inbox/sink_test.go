package inbox_test

import (
	"crypto/rand"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
)

// stored returns the deliveries with rising offsets, as the stream gives them.
func stored(mode consumers.Mode, ids ...string) []*consumers.Delivery {
	all := deliveries(mode, ids...)
	for i, d := range all {
		d.Offset, d.ReceivedAt = uint64(i+1), time.Date(2026, 3, 1, 9, 30, i, 0, time.UTC)
	}
	return all
}

func (d *database) states() []string {
	return d.column(`SELECT resource_id || ' ' || coalesce(sequence, -1) || ' ' || body FROM bridge_resources ORDER BY resource_id`)
}

func TestSinkKeepsEveryEventAndTheLatestState(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db *database) {
		all := stored(consumers.Every, "a1", "a9", "a5", "a9 again", "b first", "b second", "c0", "d")
		all[7].ResourceType, all[7].ResourceID = "", ""
		deliver(t, db.sink, all...)
		deliver(t, db.sink, all...)
		deliver(t, db.sink, reapplied(all[0], "order"), reapplied(all[4], "order"))

		require.Equal(t, []string{"a1", "a9", "a5", "b first", "b second", "c0", "d"}, db.column(`SELECT id FROM bridge_events ORDER BY stream_offset`))
		require.Equal(t, []string{"a5"}, db.column(`SELECT id FROM bridge_events WHERE stale`))
		require.Equal(t, []string{"a 9 a9", "b -1 b second", "c 0 c0"}, db.states())
		require.Equal(t, []string{"ledger shop changed order a9 2"}, db.column(`
			SELECT consumer || ' ' || source || ' ' || type || ' ' || resource_type || ' ' || id || ' ' || stream_offset FROM bridge_resources
			WHERE received_at = '2026-03-01T09:30:01.000000Z'`))
	})
}

func TestSinkOrdersByArrivalWhereSequencesDoNot(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db *database) {
		all := stored(consumers.Latest, "a dead", "a newer", "b2", "b1", "c old store", "c new store")
		all[5].Offset = 1
		deliver(t, db.sink, all[1], all[0], all[3], all[2], all[4], all[5])
		require.Equal(t, []string{"a -1 a newer", "b 2 b2", "c -1 c new store"}, db.states())
	})
}

func TestSinkOrdersARecoveredEventByItsOriginalOffset(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db *database) {
		all := stored(consumers.Every, "a lost", "a newer", "b lost", "b newer")
		for _, lost := range []*consumers.Delivery{all[0], all[2]} {
			lost.RecoveredFrom, lost.Offset, lost.ReceivedAt = lost.Offset, lost.Offset+10, lost.ReceivedAt.Add(time.Hour)
		}
		deliver(t, db.sink, all[1], all[0], all[2], all[3])
		require.Equal(t, []string{"a -1 a newer", "b -1 b newer"}, db.states())
		require.Equal(t, []string{"a lost"}, db.column(`SELECT id FROM bridge_events WHERE stream_offset = 11`))
	})
}

func TestReapplyRebuildsTheSinksTables(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db *database) {
		all := stored(consumers.Every, "a2", "a1", "b")
		deliver(t, db.sink, all...)
		db.exec(`DELETE FROM bridge_events; DELETE FROM bridge_resources`)
		for _, d := range all {
			deliver(t, db.sink, reapplied(d, "order"))
		}
		require.Equal(t, []string{"a 2 a2", "b -1 b"}, db.states())
		require.Len(t, db.column(`SELECT id FROM bridge_events`), 3)
	})
}

func TestSinkTakesAnyTextAndAnyBody(t *testing.T) {
	var long strings.Builder // Random, so that an index cannot compress it to fit.
	for long.Len() < event.MaxField {
		long.WriteString(rand.Text()[:16])
	}
	onEveryDatabase(t, func(t *testing.T, db *database) {
		for i, test := range []struct {
			text, column string
			binary       bool
		}{
			{text: `'); DROP TABLE bridge_events; --`},
			{text: `{"nul": "\u0000", "half": "\ud800", "n": 1e999999, "emoji": "😀"}`},
			{text: "007"},
			{text: long.String()},
			{text: "a%00b"},
			{text: "a\x00b", column: "a%00b", binary: true},
			{text: "\xff", column: "%FF", binary: true},
			{text: ""},
		} {
			deliver(t, db.sink, &consumers.Delivery{Consumer: "mirror", Event: event.Event{
				Source: "shop", Offset: uint64(i), ID: "x" + test.text, Type: "x" + test.text,
				ResourceType: "x" + test.text, ResourceID: "x" + test.text, Body: []byte(test.text),
			}})
			body, bodyBytes := sql.NullString{String: test.text, Valid: true}, []byte(nil)
			if test.binary {
				body, bodyBytes = sql.NullString{}, []byte(test.text)
			} else {
				test.column = test.text
			}
			for _, table := range []string{"bridge_events", "bridge_resources"} {
				var gotBody sql.NullString
				var gotBytes []byte
				require.NoError(t, db.db.QueryRow(`SELECT body, body_bytes FROM `+table+`
					WHERE stream_offset = $1 AND id = $2 AND type = $2 AND resource_type = $2 AND resource_id = $2`,
					i, "x"+test.column).Scan(&gotBody, &gotBytes))
				require.Equal(t, body, gotBody)
				require.Equal(t, bodyBytes, gotBytes)
			}
		}
	})
}

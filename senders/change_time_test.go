package senders_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders"
)

func stripeSequence(t *testing.T, r rig, eventType, created string) event.Sequence {
	t.Helper()
	const body = `{"id":"evt_1","type":%q,"created":%s,"data":{"object":{"object":"subscription","id":"sub_1"}}}`
	return accepted(t, r.send(fmt.Sprintf(body, eventType, created))).Sequence
}

func clockAt(micros int64) event.Sequence { return event.Sequence{Kind: event.Clock, Value: micros} }

func TestTheTimeOfAChangeIsReadInEveryUnambiguousSpelling(t *testing.T) {
	t.Parallel()
	const second = 1741716330_000000 // 2025-03-11T18:05:30Z
	r := newRig(t, "stripe")
	for written, after := range map[string]int64{
		`1741716330`: 0, `"1741716330"`: 0, `1741716330.25`: 250000, `1741716330678`: 678000, `1741716330678.5`: 678500,
		`1741716330678901`: 678901, `1741716330678901234`: 678901,
		`"2025-03-11T18:05:30Z"`: 0, `"2025-03-11t18:05:30z"`: 0, `"2025-03-11 18:05:30 UTC"`: 0, `"2025-03-11T18:05+00:00"`: -30_000000,
		`"2025-03-11T23:35:30+0530"`: 0, `"2025-03-11 19:05:30.678+01"`: 678000, `"2025-03-11 13:05:30,5 -0500 EST"`: 500000,
		`"Tue, 11 Mar 2025 18:05:30 GMT"`: 0, `"Tue, 11 Mar 2025 19:05:30 +0100"`: 0,
	} {
		assert.Equal(t, clockAt(second+after), stripeSequence(t, r, "a.updated", written), written)
	}
	for _, written := range []string{
		`null`, `0`, `-5`, `""`, `"soon"`, `"1.2.3"`, `true`, `{"seconds":1}`, `[1]`,
		`"2025-03-11T18:05:30"`, `"2025-03-11"`, `"11/03/2025 18:05 UTC"`, `"2025-03-11 18:05:30 CST"`, `"2025-13-11 18:05:30Z"`,
	} {
		assert.Zero(t, stripeSequence(t, r, "a.updated", written), written)
	}
}

func TestATimeInTheFutureCountsAsTheTimeReceived(t *testing.T) {
	t.Parallel()
	r, limit := newRig(t, "stripe"), now.Add(senders.DefaultTolerance).Truncate(time.Second)
	require.Equal(t, clockAt(limit.UnixMicro()), stripeSequence(t, r, "a.updated", fmt.Sprint(limit.Unix())))
	for _, written := range []string{fmt.Sprint(limit.Unix() + 1), `"9999-12-31T23:59:59Z"`, "99999999999"} {
		require.Equal(t, clockAt(now.UnixMicro()), stripeSequence(t, r, "a.updated", written), written)
	}
}

func TestTypesAreRankedWithinOneTick(t *testing.T) {
	t.Parallel()
	r := newRig(t, "stripe", func(c *senders.Config) {
		c.Sender.Rank = senders.Rank{First: []string{"*.drafted", "*.created"}, Last: []string{"*.closed", "*.deleted"}}
	})
	var values []int64
	for _, created := range []string{"1700000000", "1700000001"} {
		for _, eventType := range []string{"a.drafted", "a.created", "a.updated", "a.closed", "a.deleted"} {
			values = append(values, stripeSequence(t, r, eventType, created).Value)
		}
	}
	require.IsIncreasing(t, values)
}

func TestOrderBySequenceLeavesTimesOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, "stripe", func(c *senders.Config) { c.OrderBySequence = true })
	require.Zero(t, stripeSequence(t, r, "a.updated", "1700000000"))
	require.False(t, r.Ordered())
}

func FuzzChangeTime(f *testing.F) {
	for _, seed := range []string{"1741716330.25", "2025-03-11 18:05+01", "Tue, 11 Mar 2025 18:05:30 GMT", "000.1", "99999999999999999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		written, _ := json.Marshal(text)
		sequence := stripeSequence(t, newRig(t, "stripe"), "a.updated", string(written))
		require.LessOrEqual(t, sequence.Value, now.Add(senders.DefaultTolerance).UnixMicro())
	})
}

func TestATimeThatCannotBeReadGivesWayToTheNext(t *testing.T) {
	t.Parallel()
	r := newRig(t, "stripe", func(c *senders.Config) { c.Sender.OccurredAt.From = []string{"{body.done}", "{body.ts}"} })
	for _, done := range []string{"0001-01-01T00:00:00Z", "2025-03-11 18:05:30"} {
		e := accepted(t, r.send(`{"id":"1","done":"`+done+`","ts":5,"data":{"object":{"id":"a"}}}`))
		require.Equal(t, clockAt(5_000000), e.Sequence)
	}
}

func TestConnectedAccountsDoNotShareAResource(t *testing.T) {
	t.Parallel()
	r := newRig(t, "stripe")
	for account, want := range map[string]string{`"acct_1"`: "acct_1:transfers", "null": "transfers"} {
		e := accepted(t, r.send(`{"id":"1","type":"capability.updated","account":`+account+`,"data":{"object":{"id":"transfers"}}}`))
		require.Equal(t, want, e.ResourceID)
	}
}

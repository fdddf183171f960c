package consumers

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
)

// readAll feeds an engine whose handlers never finish, until it wants no more.
func readAll(count int, resource func(int) string, body []byte) *engine {
	config := Config{Sources: []string{"s"}}.withDefaults()
	e := newEngine(state{summary: summary{selection: config.selection()}, tables: new(journal.Tables)}, config, time.Time{})
	for i := 1; i <= count; i++ {
		if !e.hungry() {
			if e.synced(e.seal(time.Time{})); !e.hungry() {
				break
			}
		}
		e.admit(&event.Event{Source: "s", ID: fmt.Sprint(i), ResourceID: resource(i), Offset: uint64(i), Body: body})
	}
	return e
}

func TestBacklogStaysOnDisk(t *testing.T) {
	const backlog = 3 * window
	spread, one := func(i int) string { return fmt.Sprint(i) }, func(int) string { return "one" }
	require.EqualValues(t, maxHeldEvents, readAll(backlog, spread, nil).Position, "reading stops when there is work enough")
	require.Equal(t, maxHeldBytes, readAll(backlog, spread, make([]byte, 1<<20)).heldBytes)

	e := readAll(backlog, one, nil)
	require.EqualValues(t, backlog, e.Position, "reading goes on past a busy resource")
	require.Equal(t, maxHeldPerLane, e.heldEvents)
	l := e.lanes.Take(time.Time{})
	e.fail(l, errModel, time.Now())
	require.Zero(t, e.heldEvents, "a resource that waits holds no bodies")
}

func TestRecoveryReadsNoMoreThanAWindow(t *testing.T) {
	for size, want := range map[int]uint64{0: window, 1 << 20: 64} {
		w, body := &world{}, make([]byte, size)
		for offset := range uint64(2 * window) {
			w.events = append(w.events, event.Event{Source: "other", Offset: offset + 1, Body: body})
		}
		e := readAll(0, nil, nil)
		e.Holder = &holder{}
		require.NoError(t, e.recover(w, time.Time{}))
		require.Equal(t, want, e.Position)
		require.False(t, e.hungry(), "a running copy would have stopped there too")
	}
}

func TestBackoffDoublesAndJitterOnlyLengthens(t *testing.T) {
	retry := Config{}.withDefaults().Retry
	var total time.Duration
	distinct := map[time.Duration]bool{}
	for failure := 1; failure < retry.Attempts; failure++ {
		wait, base := retry.wait(failure), min(time.Second<<min(failure-1, 20), 10*time.Minute)
		require.GreaterOrEqual(t, wait, base)
		require.LessOrEqual(t, wait, base*6/5)
		total, distinct[wait] = total+wait, true
	}
	require.Greater(t, total, 7*24*time.Hour)
	require.Greater(t, len(distinct), 900)
}

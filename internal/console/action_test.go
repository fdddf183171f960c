package console_test

import (
	"bytes"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
)

// confirm checks that an action asks first and changes nothing, then says yes.
func (s *site) confirm(path, form, question string) answer {
	s.t.Helper()
	logged := strings.Count(s.log(), "console action")
	require.Contains(s.t, s.post(path, form).text(), question)
	require.Equal(s.t, logged, strings.Count(s.log(), "console action"))
	a := s.post(path, form+"&confirmed=yes")
	require.Equal(s.t, logged+1, strings.Count(s.log(), "console action"))
	return a
}

func TestDeadLettersAreRetriedAndDropped(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	s.confirm("/consumers/ledger/dead/retry", "", "Retry 3 dead letters of ledger?")
	s.await("ledger", func(s consumers.Status) bool { return s.Failed == 7 && s.Dead == 3 })

	s.confirm("/consumers/ledger/dead/6/drop", "", "Drop dead letter #6?")
	s.shows("/events/6", "ledger discarded")
	require.Contains(t, s.log(), `"action":"dead drop","subject":"consumer ledger, event 6"`)

	s.repaired.Store(true)
	require.Equal(t, "/events/7", s.post("/consumers/ledger/dead/7/retry", "back=/events/7").header.Get("Location"))
	s.shows("/events/7", "ledger applied")
	require.Equal(t, http.StatusNotFound, s.post("/consumers/ledger/dead/7/retry", "").status)
	require.Equal(t, http.StatusNotFound, s.post("/consumers/ledger/dead/all/drop", "confirmed=yes").status)

	s.confirm("/consumers/ledger/dead/drop", "", "Drop 1 dead letter of ledger?")
	s.shows("/dead", "No dead letters")
}

func TestConsumersArePausedResumedAndReplayed(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	s.post("/consumers/ledger/pause", "")
	require.True(t, s.status("ledger").Paused)
	s.post("/consumers/ledger/resume", "")
	require.False(t, s.status("ledger").Paused)
	require.Contains(t, s.log(), `"action":"pause"`)

	s.confirm("/consumers/ledger/replay", "resource=sub_7Hq2&type=*ed&since=1h&from=2", "Replay 3 events to ledger?")
	s.await("ledger", func(s consumers.Status) bool { return s.Handled == 8 })
	require.EqualValues(t, 3, s.replayedToLedger.Load())

	question := s.post("/consumers/entitlements/replay", "reapply=on")
	require.Contains(t, question.text(), "apply each a second time. Left out: 1 event")
	require.Contains(t, question.body, `name="to" value="9"`, "later events stay out")
	require.Contains(t, question.body, `name="reapply"`)
	require.Contains(t, s.post("/consumers/ledger/replay", "resource=nope").text(), "No event that ledger has read fits")
	for _, form := range []string{"since=soon", "to=x", "resource=%zz"} {
		require.Equal(t, http.StatusBadRequest, s.post("/consumers/ledger/replay", form+"&confirmed=yes").status, form)
	}
	for _, action := range []string{"pause", "resume", "replay", "dead/drop", "dead/retry", "dead/1/drop", "dead/1/retry"} {
		require.Equal(t, http.StatusNotFound, s.post("/consumers/nope/"+action, "confirmed=yes").status, action)
	}
}

func TestQuarantineIsReleasedUnderTodaysConfigAndDropped(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	require.Contains(t, s.confirm("/quarantine/1/release", "", "Release request #1?").text(), "conflicts with event 5")
	require.Equal(t, http.StatusConflict, s.post("/quarantine/2/release", "confirmed=yes").status)

	config, err := os.ReadFile(s.Config.File())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(s.Config.File(), bytes.Replace(config, []byte(`merchant: "16"`), []byte(`merchant: "17"`), 1), 0o600))
	_, err = s.Reload(t.Context())
	require.NoError(t, err)
	s.confirm("/quarantine/2/release", "", "Release request #2?")
	require.Equal(t, []int{10}, s.rows("/events?resource=8001"))
	s.confirm("/quarantine/1/drop", "", "Drop request #1?")
	require.Equal(t, []int{3}, s.rows("/quarantine"))
}

package storage

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

func funds(secrets ...string) map[string][]string { return map[string][]string{"funds": secrets} }

func join(t *testing.T, server stream.Server, secrets map[string][]string) *Instance {
	t.Helper()
	instance, err := Join(t.Context(), server, secrets)
	require.NoError(t, err)
	t.Cleanup(instance.Close)
	return instance
}

func succeed() error { return nil }

func TestAComparisonFindsExactlyTheSourcesWithNothingInCommon(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(9, 9))
	draw := func() map[string][]string {
		secrets := map[string][]string{}
		for range random.IntN(7) {
			source := fmt.Sprint("source", random.IntN(3))
			secrets[source] = append(secrets[source], fmt.Sprint(random.IntN(4)))
		}
		return secrets
	}
	for range 100 {
		mine, theirs := draw(), draw()
		var want []string
		for source, secrets := range mine {
			if len(theirs[source]) > 0 && !slices.ContainsFunc(secrets, func(s string) bool { return slices.Contains(theirs[source], s) }) {
				want = append(want, source)
			}
		}
		q, key, err := newClaim(mine).ask()
		require.NoError(t, err)
		a, err := newClaim(theirs).answer(q)
		require.NoError(t, err)
		got, err := a.conflicts(key)
		require.NoError(t, err)
		require.ElementsMatch(t, want, got)
	}
}

func TestNothingThatIsSentIsAFunctionOfTheSecretAlone(t *testing.T) {
	t.Parallel()
	c := newClaim(funds("secret"))
	seen := slices.Clone(c["funds"])
	for range 3 {
		q, _, err := c.ask()
		require.NoError(t, err)
		a, err := c.answer(q)
		require.NoError(t, err)
		for _, sent := range slices.Concat(q.Sources["funds"], a.Asked["funds"], a.Own["funds"]) {
			require.False(t, sent.in(seen))
			seen = append(seen, sent)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	c := newClaim(funds("secret"))
	q, key, _ := c.ask()
	seed, _ := json.Marshal(q)
	f.Add(seed)
	f.Add([]byte(`{"sources": {"funds": ["AA=="]}, "own": {"funds": [null]}}`))
	f.Fuzz(func(_ *testing.T, data []byte) {
		var q question
		var a answer
		if json.Unmarshal(data, &q) == nil && json.Unmarshal(data, &a) == nil {
			_, _ = c.answer(q)
			_, _ = a.conflicts(key)
		}
	})
}

func TestARollingRotationPassesAndAShortcutDoesNot(t *testing.T) {
	t.Parallel()
	server := streamtest.NewExternal(t, "").Address()
	a, b := join(t, server, funds("old")), join(t, server, funds("old"))
	refused := func(err error) {
		t.Helper()
		require.ErrorContains(t, err, "nats.namespace")
	}
	refused(a.Change(t.Context(), funds("new"), func() error { return errors.New("must not be applied") }))
	require.NoError(t, a.Change(t.Context(), funds("old", "new"), succeed))
	refused(FindConflict(t.Context(), server, funds("new")))

	// A change that is not applied leaves the old secrets in force.
	require.ErrorIs(t, b.Change(t.Context(), funds("new"), func() error { return assert.AnError }), assert.AnError)
	refused(FindConflict(t.Context(), server, funds("new")))

	require.NoError(t, b.Change(t.Context(), funds("new"), succeed))
	require.NoError(t, a.Change(t.Context(), funds("new"), succeed))
	_, err := Join(t.Context(), server, funds("old"))
	refused(err)
	require.Nil(t, a.Recheck(t.Context()))
	server.Namespace = "other"
	join(t, server, funds("old"))
}

func TestOfTwoInstallationsThatStartAtOnceOnePasses(t *testing.T) {
	t.Parallel()
	external := streamtest.NewExternal(t, "")
	var group sync.WaitGroup
	passed := make([][2]bool, 10)
	for round := range passed {
		server := external.Address()
		server.Namespace = fmt.Sprint("round", round)
		for n, secret := range []string{"live", "staging"} {
			group.Go(func() {
				if instance, err := Join(t.Context(), server, funds(secret)); err == nil {
					passed[round][n] = true
					t.Cleanup(instance.Close)
				}
			})
		}
	}
	group.Wait()
	for _, both := range passed {
		require.NotEqual(t, both[0], both[1])
	}
}

func TestAListenerThatIsNoBridgeDoesNotStopAStart(t *testing.T) {
	t.Parallel()
	server := streamtest.NewExternal(t, "").Address()
	started := time.Now()
	join(t, server, funds("alone")).Close()
	require.Less(t, time.Since(started), settleTime+firstAnswerWait, "with nobody there, it waits for no answer")

	conn := streamtest.Connect(t, server).Conn()
	_, err := conn.Subscribe(">", func(msg *nats.Msg) { _ = msg.Respond([]byte("hello")) })
	require.NoError(t, err)
	require.NoError(t, conn.Flush())
	join(t, server, funds("secret"))
}

func TestAConflictThatAroseUnheardIsFoundLater(t *testing.T) {
	t.Parallel()
	external := streamtest.NewExternal(t, "")
	live, staging := join(t, external.Address(), funds("live")), join(t, external.Address(), nil)
	staging.claims.Store(&claims{current: newClaim(funds("staging"))})
	require.ErrorContains(t, live.Recheck(t.Context()), "source funds")

	// Silence from a NATS that is down proves nothing, but adding a secret needs no proof.
	external.Stop()
	require.ErrorContains(t, live.Change(t.Context(), funds("new"), succeed), "when NATS is reachable")
	require.NoError(t, live.Change(t.Context(), funds("live", "new"), succeed))
}

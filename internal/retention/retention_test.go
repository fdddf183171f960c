package retention_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/internal/retention"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

const window = 100 * time.Millisecond

type rig struct {
	*streamtest.Server
	t *testing.T
}

// newRig returns a store with ten events that have left the dedup window.
func newRig(t *testing.T) rig {
	t.Parallel()
	r := rig{streamtest.NewWith(t, stream.Settings{DedupWindow: window}), t}
	r.AppendNumbered(1, 10)
	r.await(retention.Policy{}, 11, "")
	return r
}

func (r rig) await(policy retention.Policy, below uint64, reason string) {
	r.t.Helper()
	require.Eventually(r.t, func() bool {
		plan, err := retention.Survey(r.t.Context(), r.Store, policy)
		return err == nil && plan.Below == below && plan.Reason == reason
	}, time.Minute, 5*time.Millisecond)
}

// prune checks that the stream starts at first after a prune, and why.
func (r rig) prune(policy retention.Policy, first uint64, reason string) {
	r.t.Helper()
	plan, err := retention.Prune(r.t.Context(), r.Store, policy)
	require.NoError(r.t, err)
	require.Equal(r.t, reason, plan.Reason)
	info, err := r.Info(r.t.Context())
	require.NoError(r.t, err)
	require.Equal(r.t, first, info.State.FirstSeq)
	require.Equal(r.t, info.State.Msgs, plan.Left)
}

func (r rig) run(name string, handler consumers.Handler) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan error)
	go func() {
		done <- consumers.Run(ctx, r.Store, consumers.Config{Name: name, Sources: []string{streamtest.Source}}, handler)
	}()
	return func() {
		cancel()
		require.NoError(r.t, <-done)
	}
}

func TestDedupWindowOutranksThePolicy(t *testing.T) {
	t.Parallel()
	r := rig{streamtest.New(t), t}
	r.prune(retention.Policy{}, 0, "")
	r.AppendNumbered(1, 3)
	for _, policy := range []retention.Policy{{}, {MaxAge: time.Nanosecond}, {Before: time.Now().Add(time.Hour)}} {
		r.prune(policy, 1, "it is inside the dedup window of 4d")
	}
}

func TestOnlyOldEventsGo(t *testing.T) {
	r := newRig(t)
	r.prune(retention.Policy{MaxAge: time.Hour}, 1, "it is younger than stream.max_age of 1h")
	r.prune(retention.Policy{Below: 3}, 3, "it was not chosen")

	between := time.Now()
	r.AppendNumbered(11, 15)
	events, err := r.JetStream().Stream(t.Context(), stream.Name)
	require.NoError(t, err)
	require.NoError(t, events.DeleteMsg(t.Context(), 9), "a hole must not mislead the search")
	r.await(retention.Policy{}, 16, "")
	r.prune(retention.Policy{Before: between}, 11, "it was not stored before "+between.UTC().Format(time.RFC3339))
	r.prune(retention.Policy{}, 16, "")
	r.prune(retention.Policy{}, 16, "")
}

func TestConsumersHoldEventsBack(t *testing.T) {
	r := newRig(t)
	r.prune(retention.Policy{Consumers: []string{"later"}}, 1, "consumer later has not started yet")

	stop := r.run("own", func(_ context.Context, d *consumers.Delivery) error {
		switch d.Offset {
		case 2:
			return consumers.Permanent(errors.New("never"))
		case 6:
			return consumers.RetryAfter(errors.New("later"), time.Hour)
		}
		return nil
	})
	const reason = "consumer own has not finished it"
	r.await(retention.Policy{}, 6, reason)
	stop()
	r.prune(retention.Policy{}, 6, reason)

	own, err := consumers.Open(t.Context(), r.Store, "own")
	require.NoError(t, err)
	var bodies []string
	for letter, err := range own.DeadLetters(t.Context(), 0) {
		require.NoError(t, err)
		bodies = append(bodies, string(letter.Body))
	}
	require.Equal(t, []string{`{"n":2}`}, bodies, "a dead letter keeps its event")

	require.NoError(t, own.Remove(t.Context()))
	r.prune(retention.Policy{}, 11, "")
}

func TestOtherProgramsDurablesHoldEventsBack(t *testing.T) {
	r := newRig(t)
	js := r.JetStream()
	_, err := js.CreateConsumer(t.Context(), stream.Name, jetstream.ConsumerConfig{Durable: "elsewhere", FilterSubject: stream.SourceSubjects("other")})
	require.NoError(t, err)
	_, err = js.CreateConsumer(t.Context(), stream.Name, jetstream.ConsumerConfig{InactiveThreshold: time.Hour})
	require.NoError(t, err)
	r.await(retention.Policy{}, 11, "")

	_, err = js.CreatePushConsumer(t.Context(), stream.Name, jetstream.ConsumerConfig{Durable: "push", DeliverSubject: "nobody"})
	require.NoError(t, err)
	r.prune(retention.Policy{}, 1, "the NATS consumer push has not acknowledged it")
	require.NoError(t, js.DeleteConsumer(t.Context(), stream.Name, "push"))

	python, err := js.CreateConsumer(t.Context(), stream.Name, jetstream.ConsumerConfig{Durable: "python"})
	require.NoError(t, err)
	for offset := 1; offset <= 10; offset++ {
		msg, err := python.Next()
		require.NoError(t, err)
		if offset != 4 {
			require.NoError(t, msg.DoubleAck(t.Context()))
		}
	}
	r.prune(retention.Policy{}, 4, "the NATS consumer python has not acknowledged it")
}

func TestBackupHoldsEventsBack(t *testing.T) {
	r := newRig(t)
	other := r.Dial().JetStream()
	_, err := retention.Backup.Begin(other)
	require.NoError(t, err)
	require.NoError(t, other.Conn().Flush())
	r.prune(retention.Policy{}, 1, "a backup is being taken")
	other.Conn().Close() // as a crash would
	r.await(retention.Policy{}, 11, "")
}

func TestABackupThatDoesNotAnswerHoldsEventsBack(t *testing.T) {
	r := newRig(t)
	busy := r.Dial().JetStream()
	_, err := busy.Conn().SubscribeSync(string(retention.Backup))
	require.NoError(t, err)
	require.NoError(t, busy.Conn().Flush())
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.True(t, retention.Backup.Running(brief, r.JetStream()))
	require.False(t, retention.Restore.Running(t.Context(), r.JetStream()))
	r.prune(retention.Policy{}, 1, "a backup may be under way (no answer on the NATS subject bridge.backup: context deadline exceeded)")
}

func TestGapsAreNotCountedAsEvents(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.Ledger().Record(t.Context(), ledger.Events, ledger.Account{Removed: offsets.Of(2, 3, 9), Missing: offsets.Of(5)}))
	plan, err := retention.Prune(t.Context(), r.Store, retention.Policy{Below: 8})
	require.NoError(t, err)
	require.Equal(t, []uint64{4, 2}, []uint64{plan.Count(), plan.Left})
}

func TestPruningForgivesNoLossThatWasNotYetNoticed(t *testing.T) {
	r := newRig(t)
	events, err := r.JetStream().Stream(t.Context(), stream.Name)
	require.NoError(t, err)
	require.NoError(t, events.DeleteMsg(t.Context(), 4))
	r.prune(retention.Policy{}, 11, "")
	require.NoError(t, r.Audit(t.Context()))
	require.Equal(t, offsets.Of(4), r.Ledger().Last().Events.Lost())
}

func TestEventsThatAProgramReleasesAndRemovesAreNoLoss(t *testing.T) {
	r := newRig(t)
	below, err := consumers.Release(t.Context(), r.Store, 6)
	require.NoError(t, err)
	events, err := r.JetStream().Stream(t.Context(), stream.Name)
	require.NoError(t, err)
	require.NoError(t, events.Purge(t.Context(), jetstream.WithPurgeSequence(below)))
	require.NoError(t, r.Audit(t.Context()))
	require.Empty(t, r.Ledger().Last().Losses())
}

func TestADamagedConsumerHoldsBackOnlyWhatItHadNotFinished(t *testing.T) {
	r := newRig(t)
	stop := r.run("own", func(_ context.Context, d *consumers.Delivery) error {
		if d.Offset == 6 {
			return consumers.RetryAfter(errors.New("later"), time.Hour)
		}
		return nil
	})
	const reason = "consumer own has not finished it"
	require.Eventually(t, func() bool {
		state, err := r.Ledger().Read(t.Context())
		return err == nil && state.Progress["own"].Position == 10 && state.Progress["own"].Unfinished.Count() == 1
	}, time.Minute, 5*time.Millisecond)
	stop()
	require.NoError(t, r.JetStream().DeleteStream(t.Context(), stream.JournalPrefix+"own"))
	r.prune(retention.Policy{}, 6, reason)
}

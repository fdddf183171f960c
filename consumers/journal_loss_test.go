package consumers_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/commit"
	"github.com/bridge/bridge/stream"
)

// view is what an operator can see of a consumer, and a rebuild must give back.
type view struct {
	Fates  []consumers.Fate
	States []consumers.ResourceState
	Paused bool
}

func (r *rig) view(events []event.Event) (v view) {
	r.t.Helper()
	c := r.consumer()
	outcomes, err := c.Outcomes(r.t.Context(), events)
	require.NoError(r.t, err)
	for _, outcome := range outcomes {
		if outcome.Fate == consumers.Retrying { // its attempts may be lost
			outcome.Fate = consumers.Waiting
		}
		v.Fates = append(v.Fates, outcome.Fate)
	}
	v.States, err = c.States(r.t.Context(), "")
	require.NoError(r.t, err)
	// The first delivery of an unfinished event is made again.
	v.States = slices.DeleteFunc(v.States, func(s consumers.ResourceState) bool { return s.ID == "stuck" })
	v.Paused = r.until(func(consumers.Status) bool { return true }).Paused
	return v
}

// replaceJournal gives the consumer a new stream with the given messages.
func (r *rig) replaceJournal(messages []*jetstream.RawStreamMsg) {
	r.t.Helper()
	require.NoError(r.t, r.JetStream().DeleteStream(r.t.Context(), ordersState))
	_, err := stream.EnsureStream(r.t.Context(), r.JetStream(), ordersState, 1)
	require.NoError(r.t, err)
	var batch []*nats.Msg
	for _, msg := range messages {
		batch = append(batch, &nats.Msg{Subject: msg.Subject, Data: msg.Data})
	}
	if len(batch) > 0 {
		_, err = commit.Atomic(r.t.Context(), r.JetStream(), batch)
		require.NoError(r.t, err)
	}
}

// refold writes a stopped consumer's commits again, under limits that make them
// go through cuts, folds and compactions.
func (r *rig) refold() {
	ctx, messages, progress := r.t.Context(), r.export(), r.ledger().Progress["orders"]
	r.replaceJournal(nil)
	j, err := journal.Open(ctx, r.JetStream(), "orders")
	require.NoError(r.t, err)
	_, w, err := j.Load(ctx, 0)
	require.NoError(r.t, err)
	w.Limits = journal.Limits{LogPart: 60, ShardPart: 25, BatchParts: 500, TailBytes: 1 << 20, TailEntries: 8, ShardBytes: 30, Additions: 2}
	for _, msg := range messages {
		if strings.HasSuffix(msg.Subject, ".order") {
			_, err = r.JetStream().Publish(ctx, msg.Subject, msg.Data)
			require.NoError(r.t, err)
			continue
		}
		line, rows, _ := bytes.Cut(msg.Data, []byte("\n"))
		var header struct{ Summary json.RawMessage }
		require.NoError(r.t, json.Unmarshal(line, &header))
		require.NoError(r.t, w.Commit(ctx, header.Summary, rows))
		require.NoError(r.t, w.Tidy(ctx))
	}
	progress.Entry = w.Entry()
	require.NoError(r.t, r.Ledger().RecordProgress(ctx, "orders", progress))
}

func TestAnyOneLostMessageIsNoticedAndRebuiltOrHarmless(t *testing.T) {
	for seed, mode := range []consumers.Mode{consumers.Latest, consumers.Every} {
		t.Run(string(mode), func(t *testing.T) {
			r, random := newRig(t), rand.New(rand.NewPCG(uint64(seed), 9))
			c := config(mode)
			c.Retry = consumers.Retry{Min: time.Hour}
			stop := r.runOn(r.Store, c, mixed)
			var events []event.Event
			for i, sequence := range random.Perm(10) {
				resource := []string{"a", "stuck", "a", "bad", "b"}[i%5]
				events = append(events, r.add(change(resource, int64(sequence)))...)
				r.until(func(s consumers.Status) bool { return s.Position == uint64(i+1) && s.Lag == uint64(i+4)/5 })
			}
			require.NoError(t, r.consumer().Pause(t.Context()))
			stop()
			r.refold()
			want, messages, progress := r.view(events), r.export(), r.ledger().Progress["orders"]
			for _, mark := range []string{`"folded":true`, `"base":true`, `"more":true`, `"verb":"pause"`} {
				require.True(t, slices.ContainsFunc(messages, func(msg *jetstream.RawStreamMsg) bool { return bytes.Contains(msg.Data, []byte(mark)) }), mark)
			}

			noticed := 0
			for i, msg := range messages {
				r.replaceJournal(messages)
				require.NoError(t, r.Ledger().RecordProgress(t.Context(), "orders", progress))
				require.NoError(t, r.stream(ordersState).DeleteMsg(t.Context(), uint64(i+1)))
				if err := consumers.Verify(t.Context(), r.Store, "orders"); err != nil {
					require.ErrorIs(t, err, consumers.ErrDamaged)
					require.Zero(t, r.rebuild(nil).Uncertain)
					noticed++
				}
				require.Equal(t, want, r.view(events), "without %s %q", msg.Subject, msg.Data)
			}
			t.Logf("%d of %d were noticed", noticed, len(messages))
		})
	}
}

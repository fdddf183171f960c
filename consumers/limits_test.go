package consumers_test

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

// newLimitedRig has a store in an account of a server that both have limits.
func newLimitedRig(t *testing.T, server, account string) *rig {
	t.Parallel()
	external := streamtest.NewExternal(t, fmt.Sprintf(`jetstream {store_dir: $DIR, limits {%s}}
		accounts {A {jetstream {%s}, users [{user: a, password: a}]}}
		no_auth_user: a`, server, account))
	store, err := stream.Provision(t.Context(), streamtest.Connect(t, external.Address()), stream.Settings{})
	require.NoError(t, err)
	return &rig{Server: &streamtest.Server{Store: store}, t: t}
}

func TestConsumerThatALimitStopsIsListedAsBlocked(t *testing.T) {
	for limit, value := range map[string]int{"max_streams": 4, "max_consumers": 1} {
		t.Run(limit, func(t *testing.T) {
			r := newLimitedRig(t, "", fmt.Sprint(limit, ": ", value))
			r.add(change("a", 1))
			// These take the last place under either limit.
			_, err := r.JetStream().CreateStream(t.Context(), jetstream.StreamConfig{Name: "OTHER"})
			require.NoError(t, err)
			_, err = r.JetStream().CreateConsumer(t.Context(), stream.Name, jetstream.ConsumerConfig{Durable: "other"})
			require.NoError(t, err)

			log, _ := r.start(config(consumers.Every))
			var list []consumers.Status
			r.eventually(func() bool {
				list, err = consumers.List(t.Context(), r.Store)
				return err == nil && len(list) == 1 && blocked(list[0])
			})
			require.Contains(t, list[0].Problem, limit)
			require.Regexp(t, `"level":"error".*`+limit, log.String())
			require.NoError(t, consumers.Verify(t.Context(), r.Store, "orders"))

			require.NoError(t, r.JetStream().DeleteStream(t.Context(), "OTHER"))
			require.NoError(t, r.JetStream().DeleteConsumer(t.Context(), stream.Name, "other"))
			r.until(func(s consumers.Status) bool { return s.Activity() == "running" && s.Handled == 1 })
		})
	}
}

func TestStateIsWrittenWithinTheServersBatchLimit(t *testing.T) {
	r := newLimitedRig(t, "batch {max_msgs: 20}", "")
	r.leaveMixed(consumers.Every)
	r.deleteLargest()
	require.EqualValues(t, 2, r.rebuild(nil).Queued, "a rebuild writes every shard at once")
}

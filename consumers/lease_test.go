package consumers_test

import (
	"context"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/stream"
)

func TestInstanceThatClaimsDuringAnothersLoadKeepsItsLease(t *testing.T) {
	r := newRig(t)
	c := config(consumers.Every)
	require.NoError(t, consumers.Create(t.Context(), r.Store, c))

	// The slow one finds the lease free, and is held up as it starts to load.
	link, slow, log := newLink(t, r.Server), c, new(logBuffer)
	slow.Log = zerolog.New(log)
	held, release := link.holdAt("STREAM.INFO." + stream.LedgerName)
	defer release()
	r.launch(link.store, slow, nothing)
	receive(t, held)
	r.run(c, nil)
	r.settle()
	release()
	r.until(func(s consumers.Status) bool { return len(s.Standbys) == 1 })
	require.NotContains(t, log.String(), "at work")
}

func TestHandlersAreCancelledWellBeforeAnotherInstanceMayStart(t *testing.T) {
	r := newRig(t)
	r.add(change("a", 1))
	link, c := newLink(t, r.Server), config(consumers.Every)
	c.Lease = 5 * time.Second
	started, cancelled := make(chan struct{}, 9), make(chan time.Time, 9)
	r.runOn(link.store, c, func(ctx context.Context, _ *consumers.Delivery) error {
		started <- struct{}{}
		<-ctx.Done()
		cancelled <- time.Now()
		return nil
	})
	receive(t, started)
	link.cut()
	at := receive(t, cancelled)
	renewal, err := r.stream(ordersState).GetLastMsgForSubject(t.Context(), "bridge.consumer.orders.log")
	require.NoError(t, err)
	require.Greater(t, renewal.Time.Add(c.Lease).Sub(at), c.Lease/10, "the margin is a fifth of the lease")
	link.mend()
}

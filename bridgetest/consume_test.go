package bridgetest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest"
	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/consumers"
)

func handle(_ context.Context, d *consumers.Delivery) error {
	var body struct{ ID string }
	if err := d.Decode(&body); err != nil || body.ID == "evt_bad" {
		return errors.New("no such plan")
	}
	return nil
}

func TestConsume(t *testing.T) {
	t.Parallel()
	b := bridgetest.New(t)
	c := b.Consume(consumers.Config{Mode: consumers.Latest}, handle)
	b.Send(bridgetest.Subscriptions, standin.SubscriptionEvent{ID: "evt_new", Sequence: 2}.Body())
	b.Send(bridgetest.Subscriptions, standin.SubscriptionEvent{ID: "evt_old", Sequence: 1}.Body())
	c.Wait()
	require.Equal(t, consumers.Stale, c.Outcome("evt_old").Fate)

	b.Send(bridgetest.Subscriptions, standin.SubscriptionEvent{ID: "evt_bad", Sequence: 3}.Body())
	require.EqualValues(t, 1, c.Wait().Handled)
	require.Equal(t, consumers.Outcome{Fate: consumers.Dead, Attempts: 3, Error: "no such plan"}, c.Outcome("evt_bad"))
	require.Len(t, c.DeadLetters(), 1)

	c.Stop()
	mended := b.Consume(consumers.Config{Mode: consumers.Latest}, func(context.Context, *consumers.Delivery) error { return nil })
	_, err := mended.Operator().RetryAllDead(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 2, mended.Wait().Handled)
}

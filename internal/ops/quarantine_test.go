package ops

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

func TestReleaseSaysWhatBecameOfARequestThatIsDropped(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "bridge.yaml")
	require.NoError(t, os.WriteFile(path, []byte("sources: {funds: {sender: 6mm, secrets: [a secret of the merchant], merchant: 16}}"), 0o600))
	config, err := conf.Load(path)
	require.NoError(t, err)
	routing, err := config.Routes(conf.LargestBody)
	require.NoError(t, err)

	s := streamtest.New(t)
	quarantined := func(offset uint64) event.Quarantined {
		q := event.Quarantined{Source: "funds", Reason: event.WrongScope, ReceivedAt: time.Now(), Body: standin.FundsEvent{OrderID: offset}.Body()}
		for name, values := range (standin.SixMM{Secret: "a secret of the merchant"}).Sign(q.Body, q.ReceivedAt) {
			q.Header = append(q.Header, event.Field{Name: name, Value: values[0]})
		}
		require.NoError(t, s.Quarantine(t.Context(), q))
		q.Offset = offset
		return q
	}
	before, during := quarantined(1), quarantined(2)

	require.NoError(t, s.DropQuarantined(t.Context(), before.Offset))
	_, err = Release(t.Context(), s.Store, routing, before)
	require.ErrorIs(t, err, stream.ErrNotFound)

	s.SetGuard(func(ctx context.Context, _ int64) (func(), error) {
		return func() { require.NoError(t, s.DropQuarantined(ctx, during.Offset)) }, nil
	})
	events, err := Release(t.Context(), s.Store, routing, during)
	require.NoError(t, err)
	require.EqualValues(t, 1, events[0].Offset, "it is the only event")
}

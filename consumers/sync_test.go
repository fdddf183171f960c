package consumers_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/stream"
)

// NATS delivers a batch before it has synced it, and only a read by offset waits
// for the sync. A power cut would take back an event that was handed over sooner.
func TestBatchIsHandedOverOnlyAfterAReadHasWaitedForItsSync(t *testing.T) {
	r := newRig(t)
	conn := r.JetStream().Conn()
	reads, err := conn.SubscribeSync("$JS.API.DIRECT.GET." + stream.Name)
	require.NoError(t, err)
	readsBefore := make(chan int, 1)
	r.run(config(consumers.Every), func(_ context.Context, d *consumers.Delivery) error {
		if d.Sequence.Value == 0 {
			_ = conn.Flush()
			count, _, _ := reads.Pending()
			readsBefore <- count
		}
		return nil
	})
	r.add(change("single", 0))
	atFirst := <-readsBefore

	batch := make([]event.Event, 100)
	for i := range batch {
		batch[i] = change(fmt.Sprint(i, "-"), int64(i))
	}
	_, err = r.AppendAll(t.Context(), batch)
	require.NoError(t, err)
	require.Equal(t, atFirst+1, <-readsBefore)
}

package commit_test

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/commit"
	"github.com/bridge/bridge/internal/streamtest"
)

// newStream returns a stream on a server that takes so many messages in a batch.
func newStream(t *testing.T, batchLimit int) (jetstream.JetStream, jetstream.Stream) {
	t.Helper()
	external := streamtest.NewExternal(t, fmt.Sprintf("jetstream {store_dir: $DIR, limits {batch {max_msgs: %d}}}", batchLimit))
	js := streamtest.Connect(t, external.Address())
	s, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", AllowAtomicPublish: true})
	require.NoError(t, err)
	return js, s
}

func messages(count int) []*nats.Msg {
	msgs := make([]*nats.Msg, count)
	for i := range msgs {
		id := strconv.Itoa(i)
		msgs[i] = &nats.Msg{Subject: "S", Header: nats.Header{jetstream.MsgIDHeader: {id}}, Data: []byte(id)}
	}
	return msgs
}

// requireStored checks that each acknowledgement names its own message, and
// returns how many of them were stored in batches.
func requireStored(t *testing.T, s jetstream.Stream, msgs []*nats.Msg, acks []commit.Ack) (batched int) {
	t.Helper()
	info, err := s.Info(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, len(msgs), info.State.Msgs)
	for i, ack := range acks {
		stored, err := s.GetMsg(t.Context(), ack.Sequence)
		require.NoError(t, err)
		require.Equal(t, msgs[i].Data, stored.Data)
		if stored.Header.Get("Nats-Batch-Id") != "" {
			batched++
		}
	}
	return batched
}

func TestABatchOverTheLimitStoresNothingAndStatesTheLimit(t *testing.T) {
	t.Parallel()
	js, _ := newStream(t, 20)
	for _, size := range []int{21, 22, 100} { // the server notices at the commit, or before it
		_, err := commit.Atomic(t.Context(), js, messages(size))
		limit, refused := commit.BatchLimit(err)
		require.True(t, refused, err)
		require.Equal(t, 20, limit)
	}
	first, err := commit.Atomic(t.Context(), js, messages(20))
	require.NoError(t, err)
	require.EqualValues(t, 1, first)

	_, err = commit.Atomic(t.Context(), js, messages(2))
	require.Error(t, err, "duplicates")
	_, refused := commit.BatchLimit(err)
	require.False(t, refused)
}

func TestMessagesKeepTheirOrderUnderAnyBatchLimit(t *testing.T) {
	t.Parallel()
	for limit, wantBatched := range map[int]int{1: 0, 3: 0, 20: 100, 1000: 100} {
		js, s := newStream(t, limit)
		writer, msgs := commit.NewWriter(js, commit.Options{Atomic: true}), messages(100)
		acks, err := writer.PublishInOrder(t.Context(), msgs)
		require.NoError(t, err)
		require.Equal(t, wantBatched, requireStored(t, s, msgs, acks), limit)
		again, err := writer.PublishInOrder(t.Context(), msgs)
		require.NoError(t, err)
		for i := range msgs {
			require.Equal(t, commit.Ack{Sequence: uint64(i + 1)}, acks[i])
			require.Equal(t, commit.Ack{Sequence: uint64(i + 1), Duplicate: true}, again[i])
		}
	}
}

func TestConcurrentWritesAreStoredOnceUnderAnyBatchLimit(t *testing.T) {
	t.Parallel()
	for limit, wantBatched := range map[int]int{1: 0, 3: 0, 20: 400} {
		js, s := newStream(t, limit)
		writer, msgs := commit.NewWriter(js, commit.Options{Atomic: true}), messages(400)
		acks := make([]commit.Ack, len(msgs))
		release := writer.Hold()
		var group sync.WaitGroup
		for i, msg := range msgs {
			group.Go(func() {
				var err error
				acks[i], err = writer.Publish(t.Context(), msg)
				assert.NoError(t, err)
				assert.False(t, acks[i].Duplicate)
			})
		}
		require.Eventually(t, func() bool { return writer.Waiting() == len(msgs) }, time.Minute, time.Millisecond)
		release()
		group.Wait()
		require.Equal(t, wantBatched, requireStored(t, s, msgs, acks), limit)
	}
}

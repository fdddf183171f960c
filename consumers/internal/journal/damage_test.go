package journal

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/streamtest"
)

func allMessages(t *testing.T, j *Journal) (messages []*jetstream.RawStreamMsg) {
	_, err := j.Check(t.Context(), func(msg *jetstream.RawStreamMsg) error {
		messages = append(messages, msg)
		return nil
	})
	require.NoError(t, err)
	return messages
}

// newWithShard returns a journal whose shard 0 has twenty rows, in several messages.
func newWithShard(t *testing.T) (*Journal, *Writer, map[Key]string) {
	t.Parallel()
	j := create(t, streamtest.New(t).JetStream(), "cut")
	_, w := load(t, j)
	var rows Rows
	want := map[Key]string{}
	for i := range byte(20) {
		rows, want[Key{0, 100 + i}] = rows.Append(0, Key{0, 100 + i}, []byte("value")), "value"
	}
	require.NoError(t, w.Commit(t.Context(), json.RawMessage("1"), rows))
	require.NoError(t, w.fold(t.Context()))
	return j, w, want
}

func TestDamagedShardIsNeverCompactedAndItsOtherRowsAreSalvaged(t *testing.T) {
	j, w, want := newWithShard(t)
	require.NoError(t, j.stream.DeleteMsg(t.Context(), allMessages(t, j)[2].Sequence))
	require.ErrorIs(t, w.compact(t.Context(), 0), ErrDamaged)
	_, err := j.Read(t.Context(), 0)
	require.ErrorIs(t, err, ErrDamaged)
	_, err = j.Read(t.Context(), 1)
	require.NoError(t, err)

	left, _, err := j.Salvage(t.Context())
	require.NoError(t, err)
	require.Equal(t, []bool{false, true}, left.Intact[:2])
	require.Subset(t, want, contents(&left.State))
	require.Len(t, contents(&left.State), 16, "the lost part had bytes of four rows")
	require.ErrorIs(t, w.Commit(t.Context(), json.RawMessage("2"), nil), ErrFenced)
}

func TestRewriteMayStopAfterAnyMessage(t *testing.T) {
	j, _, _ := newWithShard(t)
	before := allMessages(t, j)
	require.NoError(t, j.stream.DeleteMsg(t.Context(), before[2].Sequence))
	left, w, err := j.Salvage(t.Context())
	require.NoError(t, err)
	left.Entry += 10
	require.NoError(t, w.Rewrite(t.Context(), &left.State))

	written, r := allMessages(t, j), &reader{gaps: gaps{everySubject: true}}
	r.wanted[0] = true
	for _, msg := range slices.Concat(before[:2], before[3:], written) {
		require.True(t, r.entry == 0 || r.damage() != nil, "it is damaged until the last message")
		r.add(msg)
	}
	require.NoError(t, r.damage(), "the purge is not needed")
	require.Equal(t, contents(&left.State), contents(r.finish()))
}

func TestJournalWithoutSizesLoadsAndGetsThem(t *testing.T) {
	j, _, want := newWithShard(t)
	old := create(t, j.js, "old")
	for _, msg := range allMessages(t, j) {
		h, rows, err := split(msg)
		require.NoError(t, err)
		h.Sizes = nil
		line, err := json.Marshal(h)
		require.NoError(t, err)
		subject := bytes.Replace([]byte(msg.Subject), []byte(".cut."), []byte(".old."), 1)
		_, err = j.js.Publish(t.Context(), string(subject), slices.Concat(line, []byte("\n"), rows))
		require.NoError(t, err)
	}
	state, w := load(t, old)
	require.Equal(t, want, contents(state))
	w.Limits = defaultLimits
	require.NoError(t, w.Tidy(t.Context()))
	require.NoError(t, old.stream.DeleteMsg(t.Context(), 1))
	_, _, err := old.Load(t.Context(), unused)
	require.ErrorIs(t, err, ErrDamaged)
}

func FuzzSalvage(f *testing.F) {
	f.Add([]byte(`{"part":1}`+"\n\x00\x00key........\x01v"), []byte(`{"entry":2,"epoch":1,"sizes":[1]}`))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		_, err := SalvageCopy(func(yield func(*jetstream.RawStreamMsg, error) bool) {
			_ = yield(&jetstream.RawStreamMsg{Sequence: 1, Data: first}, nil) && yield(&jetstream.RawStreamMsg{Sequence: 2, Data: second}, nil)
		})
		require.NoError(t, err)
	})
}

package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bridge/bridge/internal/streamtest"
)

// tiny makes a few commits go through every cut, fold and compaction.
var tiny = Limits{LogPart: 60, ShardPart: 60, BatchParts: 3, TailBytes: 400, TailEntries: 6, ShardBytes: 150, Additions: 4}

const unused Table = MaxTables - 1

func create(t *testing.T, js jetstream.JetStream, name string) *Journal {
	j, err := Create(t.Context(), js, name, 1)
	require.NoError(t, err)
	return j
}

func load(t *testing.T, j *Journal) (*State, *Writer) {
	state, w, err := j.Load(t.Context(), unused)
	require.NoError(t, err)
	w.Limits = tiny
	return state, w
}

func contents(state *State) map[Key]string {
	rows := map[Key]string{}
	for key, value := range state.Tables.All(0) {
		rows[key] = string(value)
	}
	return rows
}

// script returns commits, and the rows after each. The summary of commit n is n.
func script(commits int) (changes []Rows, after []map[Key]string) {
	random, rows := rand.New(rand.NewPCG(1, 2)), map[Key]string{}
	changes, after = []Rows{nil}, []map[Key]string{{}}
	for n := 1; n <= commits; n++ {
		var change Rows
		for range random.IntN(6) {
			key, value := Key{byte(random.IntN(2)), byte(random.IntN(6))}, strings.Repeat(strconv.Itoa(n), random.IntN(4)*3)
			change = change.Append(0, key, []byte(value))
			if rows[key] = value; value == "" {
				delete(rows, key)
			}
		}
		changes, after = append(changes, change), append(after, maps.Clone(rows))
	}
	return changes, after
}

func play(ctx context.Context, w *Writer, changes []Rows, from, to int) error {
	for n := from; n <= to; n++ {
		if err := w.Commit(ctx, json.RawMessage(strconv.Itoa(n)), changes[n]); err != nil {
			return err
		}
		if err := w.Tidy(ctx); err != nil {
			return err
		}
	}
	return nil
}

func commitOf(state *State) int {
	n, _ := strconv.Atoi(string(state.Summary)) // 0 if there is none
	return n
}

func TestWriterMayStopAfterAnyMessage(t *testing.T) {
	t.Parallel()
	js := streamtest.New(t).JetStream()
	changes, after := script(40)
	written, err := js.Conn().SubscribeSync(subjectPrefix + "whole.>")
	require.NoError(t, err)
	whole := create(t, js, "whole")
	_, w := load(t, whole)
	require.NoError(t, play(t.Context(), w, changes, 1, 13))
	require.Greater(t, w.epoch, uint64(3), "the script folds and compacts")
	require.NoError(t, js.Conn().Flush())
	total, _, err := written.Pending()
	require.NoError(t, err)

	var msgs []*nats.Msg
	for range total {
		msg, err := written.NextMsgWithContext(t.Context())
		require.NoError(t, err)
		msgs = append(msgs, msg)

		j := create(t, js, "cut")
		for _, msg := range msgs {
			_, err := js.PublishAsync(strings.Replace(msg.Subject, "whole", "cut", 1), msg.Data)
			require.NoError(t, err)
		}
		<-js.PublishAsyncComplete()
		state, w := load(t, j)
		n := commitOf(state)
		require.Equal(t, after[n], contents(state), "cut after %d messages", len(msgs))
		require.NoError(t, play(t.Context(), w, changes, n+1, n+7))
		state, _ = load(t, j)
		require.Equal(t, after[n+7], contents(state), "carried on after %d messages", len(msgs))
		require.NoError(t, j.Delete(t.Context()))
	}
}

func TestReadersSeeWholeCommitsAndTheStreamStaysSmall(t *testing.T) {
	t.Parallel()
	js := streamtest.New(t).JetStream()
	const commits = 300
	changes, after := script(commits)
	j := create(t, js, "busy")
	_, w := load(t, j)
	done := make(chan error, 1)
	go func() { done <- play(t.Context(), w, changes, 1, commits) }()
	for n := 0; n < commits; {
		state, err := j.Read(t.Context(), Table(0).Shards()...)
		require.NoError(t, err)
		require.GreaterOrEqual(t, commitOf(state), n)
		n = commitOf(state)
		require.Equal(t, after[n], contents(state))
	}
	require.NoError(t, <-done)
	require.Less(t, create(t, js, "busy").stream.CachedInfo().State.Msgs, uint64(50))
}

func TestOnlyOneWriterGetsThroughAndOrdersDoNotStopIt(t *testing.T) {
	t.Parallel()
	j := create(t, streamtest.New(t).JetStream(), "contested")
	changes, _ := script(30)
	_, first := load(t, j)
	_, second := load(t, j)
	added, err := j.AddOrder(t.Context(), json.RawMessage(`"pause"`), 0)
	require.True(t, added, err)
	added, err = j.AddOrder(t.Context(), json.RawMessage(`"late"`), 0)
	require.NoError(t, err)
	require.False(t, added)

	require.NoError(t, play(t.Context(), first, changes, 1, 1))
	require.Equal(t, []json.RawMessage{json.RawMessage(`"pause"`)}, first.TakeOrders())
	require.ErrorIs(t, play(t.Context(), second, changes, 1, 1), ErrFenced)

	_, third := load(t, j)
	require.NoError(t, play(t.Context(), third, changes, 2, 30))
	require.ErrorIs(t, play(t.Context(), first, changes, 2, 2), ErrFenced, "its place in the log is purged")
	require.NoError(t, j.Delete(t.Context()))
	require.ErrorIs(t, play(t.Context(), third, changes, 1, 1), ErrFenced)
}

func TestWriteWhoseAnswerWasLostIsNotRepeated(t *testing.T) {
	t.Parallel()
	js := streamtest.New(t).JetStream()
	j := create(t, js, "deaf")
	changes, after := script(9)
	_, w := load(t, j)
	for n := 1; n <= 9; n++ {
		earlierTry := *w
		earlierTry.tail = nil
		require.NoError(t, earlierTry.Commit(t.Context(), json.RawMessage(strconv.Itoa(n)), changes[n]))
		w.Limits.BatchParts = 100
		require.NoError(t, w.Commit(t.Context(), json.RawMessage(strconv.Itoa(n)), changes[n]))
		require.Equal(t, earlierTry.sequence, w.sequence)
	}
	state, _ := load(t, j)
	require.Equal(t, after[9], contents(state))
}

func TestOtherFormatsAreRefused(t *testing.T) {
	t.Parallel()
	js := streamtest.New(t).JetStream()
	j := create(t, js, "future")
	_, err := js.Publish(t.Context(), j.logSubject(), []byte(`{"entry":1}`+"\n\x00short"))
	require.NoError(t, err)
	_, _, err = j.Load(t.Context(), unused)
	require.ErrorIs(t, err, ErrDamaged)

	config := j.stream.CachedInfo().Config
	config.Metadata[formatKey] = "2"
	_, err = js.UpdateStream(t.Context(), config)
	require.NoError(t, err)
	_, err = Open(t.Context(), js, "future")
	require.ErrorIs(t, err, ErrFormat)
}

func TestTablesAgreeWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tables Tables
		want := map[Key]string{}
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 999), 50, 400).Draw(t, "changes") {
			key, value := Key{0, byte(n % 200)}, strings.Repeat(fmt.Sprint(n), n%7*n%60)
			tables.Put(0, key, []byte(value))
			if want[key] = value; value == "" {
				delete(want, key)
			}
			require.Equal(t, value, string(tables.Get(0, key)))
		}
		require.Equal(t, want, contents(&State{Tables: tables}))
	})
}

func FuzzRows(f *testing.F) {
	f.Add([]byte(Rows(nil).Append(1, Key{1}, []byte("value")).Append(1, Key{1}, nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		var tables, again Tables
		var copied Rows
		if tables.Apply(data) != nil {
			return
		}
		require.NoError(t, Rows(data).Each(func(table Table, key Key, value []byte) { copied = copied.Append(table, key, value) }))
		require.NoError(t, again.Apply(copied))
		require.Equal(t, contents(&State{Tables: tables}), contents(&State{Tables: again}))
	})
}

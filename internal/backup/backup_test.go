package backup_test

import (
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/backup"
	"github.com/bridge/bridge/internal/retention"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

type rig struct {
	*streamtest.Server
	t *testing.T
}

func newRig(t *testing.T) rig { return rig{streamtest.New(t), t} }

func (r rig) save(opts backup.Options) string {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "all.backup")
	_, err := backup.Save(r.t.Context(), r.Store, path, opts)
	require.NoError(r.t, err)
	return path
}

func (r rig) restore(ctx context.Context, path string, target backup.Target) error {
	r.t.Helper()
	file, err := backup.Open(ctx, path, nil)
	require.NoError(r.t, err)
	defer file.Close()
	if target.JetStream == nil {
		target.JetStream = r.JetStream()
	}
	return file.Restore(ctx, target)
}

func (r rig) stream(name string) jetstream.Stream {
	r.t.Helper()
	s, err := r.JetStream().Stream(r.t.Context(), name)
	require.NoError(r.t, err)
	return s
}

func (r rig) state() jetstream.StreamState { return r.stream(stream.Name).CachedInfo().State }

func (r rig) events() []event.Event { return collect(r.t, r.Events(r.t.Context(), stream.Filter{})) }

func collect[T any](t *testing.T, items iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range items {
		require.NoError(t, err)
		all = append(all, item)
	}
	return all
}

var ledger = consumers.Config{Name: "ledger", Sources: []string{streamtest.Source}, Mode: consumers.Latest, Lease: 500 * time.Millisecond}

// run runs the ledger. finish waits until that has nothing left to do, and stops it.
func (r rig) run(handler consumers.Handler) (finish func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	require.NoError(r.t, consumers.Create(ctx, r.Store, ledger))
	done := make(chan error, 1)
	go func() { done <- consumers.Run(ctx, r.Store, ledger, handler) }()
	return func() {
		r.t.Helper()
		require.Eventually(r.t, func() bool {
			all, err := consumers.List(ctx, r.Store)
			return err == nil && len(all) == 1 && all[0].Lag == 0
		}, time.Minute, 5*time.Millisecond)
		cancel()
		require.NoError(r.t, <-done)
	}
}

func (r rig) ledger() *consumers.Consumer {
	r.t.Helper()
	c, err := consumers.Open(r.t.Context(), r.Store, ledger.Name)
	require.NoError(r.t, err)
	return c
}

// offsets is what a handler was given.
type offsets struct {
	mu   sync.Mutex
	seen []uint64
}

func (o *offsets) handle(_ context.Context, d *consumers.Delivery) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.seen = append(o.seen, d.Offset)
	return nil
}

func TestEverythingComesBackExactly(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	from := rig{streamtest.NewWith(t, stream.Settings{DedupWindow: 200 * time.Hour}), t}
	from.AppendNumbered(1, 40)
	from.run(func(_ context.Context, d *consumers.Delivery) error {
		if d.Offset == 3 || d.Offset == 30 {
			return consumers.Permanent(errors.New("never"))
		}
		return nil
	})()
	_, err := consumers.Release(ctx, from.Store, 11)
	require.NoError(t, err)
	events := from.stream(stream.Name)
	require.NoError(t, errors.Join(events.Purge(ctx, jetstream.WithPurgeSequence(11)), events.DeleteMsg(ctx, 20), events.DeleteMsg(ctx, 40)))
	for _, body := range []string{"one", "two", "\x00\xff\r\n"} {
		require.NoError(t, from.Quarantine(ctx, event.Quarantined{Source: "shop", Reason: event.Malformed, Body: []byte(body), Query: "a=b"}))
	}
	require.NoError(t, from.DropQuarantined(ctx, 2))
	pythonConfig := jetstream.ConsumerConfig{Durable: "python", AckWait: time.Hour}
	python, err := events.CreateConsumer(ctx, pythonConfig)
	require.NoError(t, err)
	for offset := 11; offset <= 14; offset++ {
		msg, err := python.Next()
		require.NoError(t, err)
		if offset != 13 {
			require.NoError(t, msg.DoubleAck(ctx))
		}
	}

	to := newRig(t)
	_, err = to.stream(stream.Name).CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "waiting"})
	require.NoError(t, err)
	require.NoError(t, to.restore(ctx, from.save(backup.Options{}), backup.Target{}))
	to.Stop()
	to.Start()

	require.Equal(t, from.events(), to.events())
	require.Equal(t, from.state().FirstTime, to.state().FirstTime)
	require.Equal(t, 200*time.Hour, to.stream(stream.Name).CachedInfo().Config.Duplicates)
	all := stream.QuarantineFilter{}
	require.Equal(t, collect(t, from.QuarantineList(ctx, all)), collect(t, to.QuarantineList(ctx, all)))
	letters := collect(t, to.ledger().DeadLetters(ctx, 0))
	require.Equal(t, collect(t, from.ledger().DeadLetters(ctx, 0)), letters)
	require.Equal(t, `{"n":3}`, string(letters[0].Body), "the copy of a pruned event")

	for name, first := range map[string]string{"python": `{"n":13}`, "waiting": `{"n":11}`} {
		durable, err := to.JetStream().Consumer(ctx, stream.Name, name)
		require.NoError(t, err)
		msg, err := durable.Next()
		require.NoError(t, err)
		require.Equal(t, first, string(msg.Data()))
	}
	_, err = to.JetStream().CreateConsumer(ctx, stream.Name, pythonConfig)
	require.NoError(t, err, "its program finds the settings that it made")

	conflicting, stale := streamtest.Numbered(12), streamtest.Numbered(25)
	conflicting.Body, stale.ID = []byte("other"), "late"
	receipts, err := to.AppendAll(ctx, []event.Event{streamtest.Numbered(11), conflicting, stale, streamtest.Numbered(45)})
	require.NoError(t, err)
	require.Equal(t, []event.Receipt{
		{Outcome: event.Repeated, Offset: 11}, {Outcome: event.Conflicting, Offset: 12}, {Outcome: event.Stored, Offset: 41}, {Outcome: event.Stored, Offset: 42},
	}, receipts)
	var handed offsets
	to.run(handed.handle)()
	require.Equal(t, []uint64{42}, handed.seen, "position and ordering state are back")
}

func TestEmptyAndWhollyPrunedStores(t *testing.T) {
	t.Parallel()
	from, to := newRig(t), newRig(t)
	require.NoError(t, to.restore(t.Context(), from.save(backup.Options{}), backup.Target{}))
	from.AppendNumbered(1, 5)
	require.NoError(t, from.stream(stream.Name).Purge(t.Context()))
	path := from.save(backup.Options{})
	require.NoError(t, to.restore(t.Context(), path, backup.Target{}))
	require.ErrorIs(t, to.restore(t.Context(), path, backup.Target{}), backup.ErrNotEmpty)
	to.AppendNumbered(6, 6)
	require.EqualValues(t, 6, to.events()[0].Offset)
}

func TestBackupUnderLoadSkipsNothing(t *testing.T) {
	t.Parallel()
	from := rig{streamtest.NewWith(t, stream.Settings{DedupWindow: 100 * time.Millisecond}), t}
	finish := from.run(new(offsets).handle)
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	load.Go(func() {
		for n := 1; ctx.Err() == nil; n++ {
			_, err := from.Append(t.Context(), streamtest.Numbered(n))
			assert.NoError(t, err)
		}
	})
	load.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			_, err := retention.Prune(t.Context(), from.Store, retention.Policy{})
			assert.NoError(t, err)
		}
	})
	var paths []string
	for range 3 {
		pruned := from.state().FirstSeq
		require.Eventually(t, func() bool { return from.state().FirstSeq > pruned+1 }, time.Minute, time.Millisecond)
		paths = append(paths, from.save(backup.Options{}))
	}
	stop()
	load.Wait()
	finish()

	for _, path := range paths {
		to := newRig(t)
		require.NoError(t, to.restore(t.Context(), path, backup.Target{}))
		status, err := to.ledger().Status(t.Context())
		require.NoError(t, err)
		state := to.state()
		require.LessOrEqual(t, status.Position, state.LastSeq)
		require.Equal(t, state.LastSeq-state.FirstSeq+1, state.Msgs)

		to.AppendNumbered(1_000_001, 1_000_003)
		var handed offsets
		to.run(handed.handle)()
		require.Equal(t, state.LastSeq+3, status.Handled+uint64(len(handed.seen)), "each event is handled before the backup or after the restore")
	}
}

func TestPruneThatOvertakesABackupMakesItStartOver(t *testing.T) {
	t.Parallel()
	from := newRig(t)
	from.AppendNumbered(1, 3000)
	var once sync.Once
	path := from.save(backup.Options{Progress: func(uint64, uint64) {
		once.Do(func() {
			require.NoError(t, from.stream(stream.Name).Purge(t.Context(), jetstream.WithPurgeSequence(2901)))
		})
	}})
	file, err := backup.Open(t.Context(), path, nil)
	require.NoError(t, err)
	defer file.Close()
	require.EqualValues(t, 100, file.Events)
}

func TestFileIsPrivateAndWholeOrAbsent(t *testing.T) {
	t.Parallel()
	from := newRig(t)
	from.AppendNumbered(1, 2000)
	path := from.save(backup.Options{})
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	_, err = backup.Save(t.Context(), from.Store, path, backup.Options{})
	require.ErrorIs(t, err, backup.ErrExists)
	_, err = backup.Save(t.Context(), from.Store, filepath.Dir(path), backup.Options{Overwrite: true})
	require.ErrorContains(t, err, "not a plain file")

	ctx, interrupt := context.WithCancel(t.Context())
	_, err = backup.Save(ctx, from.Store, path, backup.Options{Overwrite: true, Progress: func(uint64, uint64) { interrupt() }})
	require.ErrorIs(t, err, context.Canceled)
	after, err := os.Stat(path)
	require.NoError(t, err)
	require.True(t, os.SameFile(info, after))
	files, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	require.Len(t, files, 1)
}

func TestRestoreRefusesAndChangesNothing(t *testing.T) {
	t.Parallel()
	from := newRig(t)
	from.AppendNumbered(1, 50)
	path := from.save(backup.Options{})
	require.ErrorIs(t, from.restore(t.Context(), path, backup.Target{Settings: stream.Settings{DedupWindow: time.Second}}), backup.ErrNotEmpty)
	require.Equal(t, stream.DefaultDedupWindow, from.stream(stream.Name).CachedInfo().Config.Duplicates)

	to := newRig(t)
	require.ErrorContains(t, to.restore(t.Context(), path, backup.Target{Settings: stream.Settings{MaxBytes: 2000}}), "raise stream.max_bytes")

	// An event that slips in after the first check must not be deleted.
	late := backup.Target{Settings: stream.Settings{MaxBytes: -1}, Fit: func(int64) error {
		to.AppendNumbered(100, 100)
		return nil
	}}
	require.ErrorIs(t, to.restore(t.Context(), path, late), backup.ErrNotEmpty)
	to.AppendNumbered(101, 101)
	require.Len(t, to.events(), 2)

	quarantined := newRig(t)
	require.NoError(t, quarantined.Quarantine(t.Context(), event.Quarantined{Source: "shop", Reason: event.Malformed}))
	require.ErrorIs(t, quarantined.restore(t.Context(), path, backup.Target{}), backup.ErrNotEmpty)
}

func TestRestoreThatIsCutShortCanBeRetried(t *testing.T) {
	t.Parallel()
	from := newRig(t)
	from.AppendNumbered(1, 1100)
	from.run(new(offsets).handle)()
	path := from.save(backup.Options{})
	to := newRig(t)

	ctx, interrupt := context.WithCancel(t.Context())
	err := to.restore(ctx, path, backup.Target{Progress: func(uint64, uint64) {
		require.ErrorContains(t, to.restore(t.Context(), path, backup.Target{}), "another `bridge restore`")
		interrupt()
	}})
	require.ErrorContains(t, err, "the store is empty again")
	require.NoError(t, to.Ready(t.Context()))
	require.Zero(t, to.state().LastSeq)
	_, err = consumers.Open(t.Context(), to.Store, ledger.Name)
	require.ErrorIs(t, err, consumers.ErrNotFound)

	// A process that dies cleans nothing up. This one does after the consumer's state.
	dying, syncs := to.Dial(), 0
	err = to.restore(t.Context(), path, backup.Target{JetStream: dying.JetStream(), Sync: func() error {
		if syncs++; syncs == 2 {
			dying.Close()
		}
		return nil
	}})
	require.ErrorContains(t, err, "stays closed")
	to.Stop()
	to.Start()
	closed, err := backup.Restoring(t.Context(), to.JetStream())
	require.NoError(t, err)
	require.True(t, closed)
	_, err = stream.Open(t.Context(), to.JetStream())
	require.Error(t, err)
	_, err = to.Append(t.Context(), streamtest.Numbered(2000))
	require.Error(t, err)

	require.NoError(t, to.restore(t.Context(), path, backup.Target{}))
	require.Equal(t, from.events(), to.events())
}

func TestRestoreUnderARunningConsumer(t *testing.T) {
	t.Parallel()
	from := newRig(t)
	from.AppendNumbered(1, 20)
	from.run(new(offsets).handle)()
	from.AppendNumbered(21, 23)

	to := newRig(t)
	var handed offsets
	finish := to.run(handed.handle)
	require.Eventually(t, func() bool {
		status, err := to.ledger().Status(t.Context())
		return err == nil && status.Running
	}, time.Minute, time.Millisecond)
	require.NoError(t, to.restore(t.Context(), from.save(backup.Options{}), backup.Target{}))
	finish()
	require.ElementsMatch(t, []uint64{21, 22, 23}, handed.seen)
}

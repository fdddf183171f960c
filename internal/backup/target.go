package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/stream"
)

// While a restore is at work the store is closed: the event stream and the
// quarantine take no messages, and have a format that nothing opens. One of the
// two always exists and says so, so half a store is never served, even after a
// crash, and the next restore knows that it may clear it away.

const (
	formatKey    = "bridge.format"
	floorKey     = "bridge.floor"
	closedFormat = "restoring"
)

// ErrNotEmpty means that a restore would replace something.
var ErrNotEmpty = errors.New("the store is not empty")

// Target is the store that a backup goes into.
type Target struct {
	JetStream jetstream.JetStream
	// Settings are those of the config, which outrank the backup's.
	Settings stream.Settings

	// Fit, if set, returns an error unless the disk has room for size bytes.
	Fit func(size int64) error
	// Sync, if set, flushes a server that does not sync by itself.
	Sync func() error
	// Progress may be nil.
	Progress Progress
}

// Restoring reports whether a restore has closed a store and not opened it again.
func Restoring(ctx context.Context, js jetstream.JetStream) (bool, error) {
	for _, name := range []string{stream.QuarantineName, stream.Name} {
		switch s, err := js.Stream(ctx, stream.NamesOf(js).Stream(name)); {
		case errors.Is(err, jetstream.ErrStreamNotFound):
		case err != nil:
			return false, err
		case s.CachedInfo().Config.Metadata[formatKey] == closedFormat:
			return true, nil
		}
	}
	return false, nil
}

func (t Target) names() stream.Names { return stream.NamesOf(t.JetStream) }

func (t Target) closed(config jetstream.StreamConfig) jetstream.StreamConfig {
	config.Subjects = []string{t.names().Subject("bridge.closed." + config.Name)}
	config.Metadata = maps.Clone(config.Metadata)
	config.Metadata[formatKey] = closedFormat
	return config
}

// configure gives the streams new settings, one after another.
func (t Target) configure(ctx context.Context, configs ...jetstream.StreamConfig) error {
	for _, config := range configs {
		if _, err := t.JetStream.UpdateStream(ctx, config); err != nil {
			return fmt.Errorf("update stream %s: %w", config.Name, err)
		}
	}
	return t.sync()
}

func (t Target) sync() error {
	if t.Sync == nil {
		return nil
	}
	return t.Sync()
}

// emptyConfigs returns the settings of the quarantine and of the events, or
// [ErrNotEmpty] if either has ever held anything.
func (t Target) emptyConfigs(ctx context.Context) (quarantine, events jetstream.StreamConfig, err error) {
	var infos []*jetstream.StreamInfo
	for _, name := range []string{stream.QuarantineName, stream.Name} {
		s, err := t.JetStream.Stream(ctx, t.names().Stream(name))
		if err != nil {
			return quarantine, events, fmt.Errorf("open stream %s: %w", name, err)
		}
		if state := s.CachedInfo().State; state.LastSeq > 0 {
			return quarantine, events, fmt.Errorf("%w: %s has reached offset %d", ErrNotEmpty, name, state.LastSeq)
		}
		infos = append(infos, s.CachedInfo())
	}
	return infos[0].Config, infos[1].Config, nil
}

// states returns the last sequence of the ledger and the consumers' streams, by name.
func (t Target) states(ctx context.Context) (map[string]uint64, error) {
	states := map[string]uint64{}
	list := t.JetStream.ListStreams(ctx)
	for info := range list.Info() {
		if isState(t.names().PlainStream(info.Config.Name)) {
			states[info.Config.Name] = info.State.LastSeq
		}
	}
	return states, list.Err()
}

func (t Target) remove(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, chunkTime)
	defer cancel()
	if err := t.JetStream.DeleteStream(ctx, name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("delete stream %s: %w", name, err)
	}
	return nil
}

// clear deletes all that a closed store holds.
func (t Target) clear(ctx context.Context) error {
	states, err := t.states(ctx)
	for name := range states {
		err = errors.Join(err, t.remove(ctx, name))
	}
	if err == nil {
		err = t.remove(ctx, t.names().Stream(stream.Name))
	}
	if err == nil {
		err = t.remove(ctx, t.names().Stream(stream.QuarantineName))
	}
	return err
}

package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// DefaultDedupWindow covers the retries of most senders, which last 3 days.
const DefaultDedupWindow = 96 * time.Hour

// The version of the stored format, in each stream's metadata.
const (
	formatKey     = "bridge.format"
	formatVersion = "1"
)

// minQuarantineBytes lets the quarantine of a small stream hold large bodies.
const minQuarantineBytes = 64 << 20

// Settings are what an operator has asked of the stream. A zero field keeps
// what an existing stream has, and takes the default for a new one.
type Settings struct {
	// DedupWindow is how long NATS remembers an identity. Without it, an
	// existing window grows to [DefaultDedupWindow] but never shrinks.
	DedupWindow time.Duration
	// MaxBytes is the size at which new events are refused; -1 lifts the limit.
	MaxBytes int64
	// Replicas is 3 by default on a cluster, and 1 elsewhere.
	Replicas int
	// StagedInMemory says that the server does not stage batches on disk, so
	// that small ones pay off too.
	StagedInMemory bool
}

// Provision creates the event stream and the quarantine on js, or brings
// existing ones in line with settings, and opens the store.
func Provision(ctx context.Context, js jetstream.JetStream, settings Settings) (*Store, error) {
	events, err := provision(ctx, js, Name, func(config *jetstream.StreamConfig) {
		config.Duplicates = cmp.Or(settings.DedupWindow, max(config.Duplicates, DefaultDedupWindow))
		config.MaxBytes = cmp.Or(settings.MaxBytes, config.MaxBytes)
		config.Replicas = cmp.Or(settings.Replicas, config.Replicas)
		config.AllowAtomicPublish = true // a server before 2.12 ignores it
	})
	if err != nil {
		return nil, err
	}
	_, err = provision(ctx, js, QuarantineName, func(config *jetstream.StreamConfig) {
		config.Replicas = events.Replicas
		if settings.MaxBytes > 0 {
			config.MaxBytes = max(config.MaxBytes, settings.MaxBytes/8, minQuarantineBytes)
		} else {
			config.MaxBytes = cmp.Or(settings.MaxBytes, config.MaxBytes)
		}
	})
	if err != nil {
		return nil, err
	}
	if _, err := EnsureStream(ctx, js, LedgerName, events.Replicas); err != nil {
		return nil, err
	}
	store, err := open(ctx, js, settings.StagedInMemory)
	if err != nil {
		return nil, err
	}
	return store, store.openAccounts(ctx)
}

// provision creates or updates one stream and returns its settings.
func provision(ctx context.Context, js jetstream.JetStream, plain string, adjust func(*jetstream.StreamConfig)) (jetstream.StreamConfig, error) {
	current, _ := NamesOf(js).Definition(plain)
	name, subjects, exists := current.Name, current.Subjects[0], false
	if js.Conn().ConnectedClusterName() != "" {
		current.Replicas = 3
	}
	var size uint64
	switch existing, err := openStream(ctx, js, name); {
	case err == nil:
		current, size, exists = existing.CachedInfo().Config, existing.CachedInfo().State.Bytes, true
	case !errors.Is(err, ErrNoStream):
		return current, err
	}

	config := current
	if !slices.Contains(config.Subjects, subjects) {
		config.Subjects = append(slices.Clone(config.Subjects), subjects)
	}
	config.Metadata = map[string]string{formatKey: formatVersion}
	maps.Copy(config.Metadata, current.Metadata)
	config.Discard = jetstream.DiscardNew
	adjust(&config)
	// Any replica may answer a direct read, even one that is behind.
	config.AllowDirect = config.Replicas == 1

	if problem := dataLoss(config, current, size); problem != "" {
		return config, fmt.Errorf("stream %s %s", name, problem)
	}
	if exists && reflect.DeepEqual(config, current) {
		return config, nil
	}
	if _, err := js.CreateOrUpdateStream(ctx, config); err != nil {
		return config, fmt.Errorf("set up stream %s with %d replicas (see stream.replicas and stream.max_bytes): %w", name, config.Replicas, err)
	}
	return config, nil
}

// dataLoss says how a stream that holds size bytes would lose
// events if its settings went from current to config, or "" if it would not.
func dataLoss(config, current jetstream.StreamConfig, size uint64) string {
	const recreate = "; move its messages away and delete it, and the bridge creates it anew"
	switch {
	case config.Storage != jetstream.FileStorage:
		return "is kept in memory, not on disk" + recreate
	case config.PersistMode == jetstream.AsyncPersistMode:
		return "acknowledges before it writes (persist_mode: async)" + recreate
	case config.Retention != jetstream.LimitsPolicy:
		return fmt.Sprintf("has %s retention, which deletes events once they are read%s", config.Retention, recreate)
	case config.MaxMsgsPerSubject > 0 && !config.DiscardNewPerSubject:
		return "has max_msgs_per_subject, which deletes a resource's older events; remove that limit"
	case config.MaxAge > 0 && config.MaxAge < config.Duplicates:
		return fmt.Sprintf("has NATS's own max_age of %s, which deletes events inside the dedup window of %s; "+
			"remove it (nats stream edit %s --max-age=0) and use stream.max_age", config.MaxAge, config.Duplicates, config.Name)
	case config.MaxBytes != current.MaxBytes && config.MaxBytes > 0 && size > uint64(config.MaxBytes):
		return fmt.Sprintf("holds %d bytes, more than stream.max_bytes of %d, so it would refuse every event; raise it, or run `bridge prune` first", size, config.MaxBytes)
	}
	return ""
}

func checkFormat(config jetstream.StreamConfig) error {
	if version, marked := config.Metadata[formatKey]; marked && version != formatVersion {
		return fmt.Errorf("stream %s has format %q and this program reads format %s; upgrade it", config.Name, version, formatVersion)
	}
	return nil
}

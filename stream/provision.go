package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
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

// clusterReplicas is the default on a cluster.
const clusterReplicas = 3

// minQuarantineBytes lets the quarantine of a small stream hold large bodies.
const minQuarantineBytes = 64 << 20

// Settings are what an operator has asked of the stream. A zero field keeps
// what an existing stream has, and takes the default for a new one.
type Settings struct {
	// DedupWindow is how long NATS remembers an identity. Without it, an
	// existing window grows to [DefaultDedupWindow], or to the server's limit.
	DedupWindow time.Duration
	// MaxBytes is the size at which new events are refused; -1 lifts the limit.
	MaxBytes int64
	// Replicas is 3 by default where the JetStream domain is a cluster, and 1 elsewhere.
	Replicas int
	// StagedInMemory says that the server does not stage batches on disk, so
	// that small ones pay off too.
	StagedInMemory bool
}

// Provision creates the event stream and the quarantine on js, or brings
// existing ones in line with settings, and opens the store.
func Provision(ctx context.Context, js jetstream.JetStream, settings Settings) (*Store, error) {
	events, err := provisionEvents(ctx, js, settings)
	if err != nil {
		return nil, err
	}
	if err := provisionQuarantine(ctx, js, settings.MaxBytes, events.Replicas); err != nil {
		return nil, err
	}
	if _, err := EnsureStream(ctx, js, LedgerName, events.Replicas); err != nil {
		return nil, err
	}
	store, err := open(ctx, js, settings.StagedInMemory)
	if err != nil {
		return nil, err
	}
	state, err := store.ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	store.ledgerWasLost = state.Events.Floor == 0 && floorOf(store.events.source().CachedInfo()) != 0
	return store, store.openAccounts(ctx)
}

// provisionEvents starts from the safest defaults, and gives way where NATS
// refuses one. The connected server may be a leaf node, so only a refusal tells
// what the JetStream domain can do.
func provisionEvents(ctx context.Context, js jetstream.JetStream, settings Settings) (jetstream.StreamConfig, error) {
	replicas, windowLimit := clusterReplicas, time.Duration(math.MaxInt64)
	for {
		config, err := provision(ctx, js, Name, replicas, func(config *jetstream.StreamConfig) {
			config.Duplicates = cmp.Or(settings.DedupWindow, min(max(config.Duplicates, DefaultDedupWindow), windowLimit))
			config.MaxBytes = cmp.Or(settings.MaxBytes, config.MaxBytes)
			config.Replicas = cmp.Or(settings.Replicas, config.Replicas)
			config.AllowAtomicPublish = true // a server before 2.12 ignores it
		})
		switch code, limit := apiError(err).ErrorCode, dedupWindowLimit(err); {
		case (code == codeNotClustered || code == codeNoTier) && replicas > 1:
			replicas = 1
		case limit > 0 && settings.DedupWindow > 0:
			return config, fmt.Errorf("%w: %s", ErrRefused, windowTooLong(settings.DedupWindow, limit))
		case limit > 0 && limit < windowLimit:
			windowLimit = limit
		default:
			return config, err
		}
	}
}

// dedupWindowLimit returns the server's duplicate_window limit if err is a
// refusal for that, and otherwise 0.
func dedupWindowLimit(err error) time.Duration {
	if answer := apiError(err); answer.ErrorCode != codeInvalidConfig || !strings.Contains(answer.Description, "server limit") {
		return 0
	}
	limit, _ := time.ParseDuration(statedLimit(err))
	return limit
}

func windowTooLong(window, limit time.Duration) string {
	return fmt.Sprintf("stream.dedup_window is %s, and the server's duplicate_window limit is %s; raise the limit, or lower the window", window, limit)
}

func provisionQuarantine(ctx context.Context, js jetstream.JetStream, eventBytes int64, replicas int) error {
	_, err := provision(ctx, js, QuarantineName, replicas, func(config *jetstream.StreamConfig) {
		config.Replicas = replicas
		if eventBytes > 0 {
			config.MaxBytes = max(config.MaxBytes, eventBytes/8, minQuarantineBytes)
		} else {
			config.MaxBytes = cmp.Or(eventBytes, config.MaxBytes)
		}
	})
	if lacksStorage(err) && eventBytes > 0 { // the operator did not ask for that size
		return provisionQuarantine(ctx, js, 0, replicas)
	}
	return err
}

// provision creates one stream with so many replicas, or updates it, and returns
// its settings.
func provision(ctx context.Context, js jetstream.JetStream, plain string, replicas int, adjust func(*jetstream.StreamConfig)) (jetstream.StreamConfig, error) {
	definition, _ := NamesOf(js).Definition(plain)
	definition.Replicas = replicas
	existing, err := openStream(ctx, js, definition.Name)
	if errors.Is(err, ErrNoStream) {
		config := adjusted(definition, definition, adjust)
		if existing, err = createStream(ctx, js, config); errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			existing, err = openStream(ctx, js, config.Name) // another bridge was faster
		}
		if err != nil {
			return config, setupError(config, err)
		}
	}
	if err != nil {
		return definition, err
	}

	// A new stream passes here too, as it may have opened a folder that holds events.
	info := existing.CachedInfo()
	config := adjusted(info.Config, definition, adjust)
	if problem := dataLoss(config, info.Config, info.State.Bytes); problem != "" {
		return config, fmt.Errorf("stream %s %s", config.Name, problem)
	}
	if reflect.DeepEqual(config, info.Config) {
		return config, nil
	}
	if _, err := updateStream(ctx, js, config, info); err != nil {
		return config, setupError(config, err)
	}
	return config, nil
}

// adjusted returns what a stream's settings should become.
func adjusted(current, definition jetstream.StreamConfig, adjust func(*jetstream.StreamConfig)) jetstream.StreamConfig {
	config := current
	if subjects := definition.Subjects[0]; !slices.Contains(config.Subjects, subjects) {
		config.Subjects = append(slices.Clone(config.Subjects), subjects)
	}
	config.Metadata = map[string]string{formatKey: formatVersion}
	maps.Copy(config.Metadata, current.Metadata)
	config.Discard = jetstream.DiscardNew
	adjust(&config)
	// Any replica may answer a direct read, even one that is behind.
	config.AllowDirect = config.Replicas == 1
	return config
}

func setupError(config jetstream.StreamConfig, err error) error {
	if errors.Is(err, ErrRefused) {
		return fmt.Errorf("set up stream %s: %w", config.Name, err)
	}
	return fmt.Errorf("set up stream %s with %d replicas (see stream.replicas and stream.max_bytes): %w", config.Name, config.Replicas, err)
}

// storageFault says how a stream loses messages by a setting that cannot be
// changed, or "" if it has none.
func storageFault(config jetstream.StreamConfig) string {
	const recreate = "; move its messages away and delete it, and the bridge creates it anew"
	switch {
	case config.Storage != jetstream.FileStorage:
		return "is kept in memory, not on disk" + recreate
	case config.PersistMode == jetstream.AsyncPersistMode:
		return "acknowledges before it writes (persist_mode: async)" + recreate
	case config.Retention != jetstream.LimitsPolicy:
		return fmt.Sprintf("has %s retention, which deletes events once they are read%s", config.Retention, recreate)
	}
	return ""
}

// dataLoss says how a stream that holds size bytes would lose
// events if its settings went from current to config, or "" if it would not.
func dataLoss(config, current jetstream.StreamConfig, size uint64) string {
	switch fault := storageFault(config); {
	case fault != "":
		return fault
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

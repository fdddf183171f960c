package stream

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/natsio"
)

// The JetStream streams of a store that has no namespace.
const (
	// Name holds the events.
	Name = "WEBHOOKS"
	// QuarantineName holds quarantined requests.
	QuarantineName = "WEBHOOKS_QUARANTINE"
	// LedgerName records what the others should hold.
	LedgerName = "BRIDGE_LEDGER"
	// KeptName holds copies of the pruned events that dead letters refer to.
	KeptName = "BRIDGE_KEPT"
	// IndexName holds the look-up index, which is derived from the events.
	IndexName = "BRIDGE_INDEX"
	// JournalPrefix and a consumer's name hold that consumer's state.
	JournalPrefix = "BRIDGE_CONSUMER_"
)

// The start of each stream's subjects, without a namespace.
const (
	subjectPrefix    = "webhooks."
	quarantinePrefix = "quarantine."
	ledgerPrefix     = "bridge.ledger."
)

// Names gives the streams and subjects of one installation. The zero value is
// one without a namespace.
type Names struct{ Namespace string }

// namespaced is a connection that belongs to one installation.
type namespaced struct {
	jetstream.JetStream
	names Names
}

// NamesOf returns the names that go with a connection from [Server.Connect].
func NamesOf(js jetstream.JetStream) Names {
	if n, ok := js.(namespaced); ok {
		return n.names
	}
	return Names{}
}

// Stream returns this installation's name for a stream such as [Name].
func (n Names) Stream(plain string) string { return n.prefix("_") + plain }

// Subject returns this installation's form of a subject.
func (n Names) Subject(plain string) string { return n.prefix(".") + plain }

// PlainStream undoes [Names.Stream]. It returns "" for a stream that is not one
// of this installation's.
func (n Names) PlainStream(name string) string {
	plain, found := strings.CutPrefix(name, n.prefix("_"))
	if _, ours := n.Definition(plain); !found || !ours {
		return ""
	}
	return plain
}

// PlainSubject undoes [Names.Subject].
func (n Names) PlainSubject(subject string) string { return strings.TrimPrefix(subject, n.prefix(".")) }

func (n Names) prefix(separator string) string {
	if n.Namespace == "" {
		return ""
	}
	return n.Namespace + separator
}

// Definition returns the settings with which one of our streams is created,
// given its name without a namespace. They delete nothing that it may hold.
func (n Names) Definition(plain string) (config jetstream.StreamConfig, ours bool) {
	config = jetstream.StreamConfig{
		Name: n.Stream(plain), Storage: jetstream.FileStorage, Replicas: 1,
		Discard: jetstream.DiscardNew, Metadata: map[string]string{formatKey: formatVersion},
	}
	var subjects string
	switch consumer, isJournal := strings.CutPrefix(plain, JournalPrefix); {
	case plain == Name:
		subjects, config.Duplicates, config.AllowAtomicPublish = subjectPrefix+">", DefaultDedupWindow, true
	case plain == QuarantineName:
		subjects = quarantinePrefix + ">"
	case plain == LedgerName:
		subjects, config.MaxMsgsPerSubject = ledgerPrefix+">", ledger.Versions
		config.Description = "What the bridge's streams should hold, and what they have lost"
	case plain == KeptName:
		subjects, config.MaxMsgsPerSubject = "bridge.kept.*", 1
		config.Description = "Pruned events that dead letters refer to"
	case plain == IndexName:
		subjects, config.MaxMsgsPerSubject, config.AllowDirect = "bridge.index.>", 1, true
		config.Description = "Look-up index of " + n.Stream(Name) + ". The bridge rebuilds it if it is deleted."
	case isJournal:
		subjects, config.AllowAtomicPublish = "bridge.consumer."+consumer+".>", true
		config.Description = "State of the bridge consumer " + consumer
	default:
		return jetstream.StreamConfig{}, false
	}
	config.Subjects = []string{n.Subject(subjects)}
	return config, true
}

// after returns what follows a prefix such as "webhooks." in a subject of any
// namespace. No namespace is named like the first token of a prefix.
func after(prefix, subject string) string {
	if !strings.HasPrefix(subject, prefix) {
		_, subject, _ = strings.Cut(subject, ".")
	}
	return strings.TrimPrefix(subject, prefix)
}

// Streams returns the streams of the installation that a connection belongs to,
// by their names without a namespace.
func Streams(ctx context.Context, js jetstream.JetStream) (plain []string, err error) {
	plain, err = natsio.Ask(ctx, func(ctx context.Context) (ours []string, err error) {
		list := js.StreamNames(ctx)
		for name := range list.Name() {
			if name = NamesOf(js).PlainStream(name); name != "" {
				ours = append(ours, name)
			}
		}
		return ours, list.Err()
	})
	if err != nil {
		return nil, fmt.Errorf("list streams: %w", err)
	}
	slices.Sort(plain)
	return plain, nil
}

package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// inspectTimeout bounds the questions to JetStream, which a cluster without a
	// leader leaves unanswered, and then the test of the permissions.
	inspectTimeout = 3 * time.Second
	// minPayload is what the largest entry of the ledger needs.
	minPayload = 128 << 10
)

// InstancesSubject is where the running bridges of one namespace answer a new one.
const InstancesSubject = "bridge.instances"

// Severity says what a [Finding] prevents.
type Severity int

const (
	// Warning is a risk, or something that the bridge can serve without.
	Warning Severity = iota
	// StopsConsumer lets the bridge receive, while a consumer cannot run.
	StopsConsumer
	// StopsBridge keeps the bridge from starting.
	StopsBridge
)

// Finding is something about a NATS server or account that an operator should change.
type Finding struct {
	Severity Severity
	// Text names the cause and the next step.
	Text string
}

// Plan is what an installation will ask of NATS.
type Plan struct {
	Settings           Settings
	Sources, Consumers []string
}

// Inspect tests a server's version, the account's limits, the user's permissions
// and the settings of existing streams against a plan. It stores and changes
// nothing. An error means that it could not test them.
func Inspect(ctx context.Context, server Server, plan Plan) ([]Finding, error) {
	js, err := server.Connect()
	if err != nil {
		return nil, err
	}
	defer js.Conn().Close()
	in := &inspection{Plan: plan, js: js, names: NamesOf(js), streams: map[string]*jetstream.StreamInfo{}}
	brief, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	in.inspectJetStream(brief)
	in.inspectServer(js.Conn().ConnectedServerVersion(), js.Conn().MaxPayload())

	needed := neededPermissions(js, plan, in.clustered)
	for i, p := range needed {
		for _, plain := range in.missing {
			if p.subject == APIPrefix(js)+"STREAM.CREATE."+in.names.Stream(plain) {
				needed[i].severity = severityOf(plain)
			}
		}
	}
	brief, cancel = context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	denied, err := deniedAmong(brief, js.Conn(), needed)
	if err != nil {
		return nil, fmt.Errorf("test the NATS user's permissions: %w", err)
	}
	return append(in.findings, permissionFindings(needed, denied)...), nil
}

// severityOf says what is lost without a stream.
func severityOf(plain string) Severity {
	switch {
	case strings.HasPrefix(plain, JournalPrefix):
		return StopsConsumer
	case plain == IndexName:
		return Warning
	}
	return StopsBridge
}

type inspection struct {
	Plan
	js    jetstream.JetStream
	names Names

	account *jetstream.AccountInfo // nil if it is not known
	// Neither of these is set if the user may not ask.
	clustered, single bool
	// streams exist, and missing would be created in that order. Both have plain names.
	streams  map[string]*jetstream.StreamInfo
	missing  []string
	findings []Finding
}

func (in *inspection) add(severity Severity, format string, args ...any) {
	in.findings = append(in.findings, Finding{severity, fmt.Sprintf(format, args...)})
}

func (in *inspection) inspectServer(version string, maxPayload int64) {
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	switch {
	case err != nil || major > 2 || minor >= 15:
	case minor >= 10:
		in.add(Warning, "nats-server %s cannot take a restore, and before 2.12 syncs each event by itself; upgrade it to 2.15", version)
	case in.account == nil || in.account.API.Level == 0: // or else it is a leaf node in front of a newer one
		in.add(StopsBridge, "nats-server %s has no sync_interval, so it acknowledges events that a power cut loses; upgrade it to 2.15", version)
	}
	if maxPayload < minPayload {
		in.add(Warning, "the server's max_payload of %s may be too small for the bridge's own records; raise it to 1MB", sizeText(maxPayload))
	}
}

func sizeText(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func (in *inspection) inspectJetStream(ctx context.Context) {
	var err error
	switch in.account, err = in.js.AccountInfo(ctx); {
	case errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		in.add(StopsBridge, "JetStream is not enabled for this NATS account; enable it")
		return
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled):
		in.add(StopsBridge, "no JetStream answers on this NATS; enable it for the account, and see that nats.domain is right")
		return
	case err == nil || errors.Is(err, nats.ErrPermissionViolation):
		err = in.readStreams(ctx)
	}
	if err != nil {
		if !errors.Is(err, nats.ErrPermissionViolation) { // which has a finding of its own
			in.add(Warning, "the account's limits were not tested, as JetStream does not answer: %v", err)
		}
		return
	}
	in.inspectDomain(ctx)
	in.inspectStreams()
	in.inspectDedupWindow(ctx)
	if in.account != nil {
		limits := in.inspectReplicas()
		in.inspectCounts(limits)
		in.inspectStorage(limits)
	}
}

func (in *inspection) readStreams(ctx context.Context) error {
	streams := []string{Name, QuarantineName, LedgerName}
	for _, consumer := range in.Consumers {
		streams = append(streams, JournalPrefix+consumer)
	}
	for _, plain := range append(streams, IndexName) {
		switch s, err := in.js.Stream(ctx, in.names.Stream(plain)); {
		case err == nil:
			in.streams[plain] = s.CachedInfo()
		case errors.Is(err, jetstream.ErrStreamNotFound):
			in.missing = append(in.missing, plain)
		case !errors.Is(err, nats.ErrPermissionViolation):
			return err
		}
	}
	return nil
}

// inspectDomain asks for a consumer with more replicas than any stream has. A single
// server refuses that for a reason of its own.
func (in *inspection) inspectDomain(ctx context.Context) {
	_, err := in.js.CreateConsumer(ctx, in.names.Stream(Name), jetstream.ConsumerConfig{Name: probeName, Replicas: 99})
	code := apiError(err).ErrorCode
	in.clustered, in.single = code != 0 && code != codeNotClustered, code == codeNotClustered
}

func (in *inspection) inspectStreams() {
	for _, plain := range slices.Sorted(maps.Keys(in.streams)) {
		config := in.streams[plain].Config
		definition, _ := in.names.Definition(plain)
		switch fault := storageFault(config); {
		case plain == IndexName:
		case fault != "":
			in.add(severityOf(plain), "stream %s %s", config.Name, fault)
		case holdsState(plain):
			if !reflect.DeepEqual(withoutDeletion(config, definition), config) {
				in.add(Warning, "stream %s has a limit by which NATS deletes the bridge's state; `bridge serve` removes it when it starts", config.Name)
			}
		default:
			if config.MaxAge > 0 {
				in.add(Warning, "stream %s has NATS's own max_age of %s, which deletes events whether or not consumers have finished them; "+
					"remove it (nats stream edit %[1]s --max-age=0) and use stream.max_age", config.Name, config.MaxAge)
			}
			if config.MaxMsgs > 0 {
				in.add(Warning, "stream %s has NATS's own max_msgs of %d, at which it refuses every sender; "+
					"remove it (nats stream edit %[1]s --max-msgs=-1)", config.Name, config.MaxMsgs)
			}
		}
	}
}

// inspectDedupWindow asks for a stream that cannot be, as it has roll-ups and no
// purge. The server looks at its window first.
func (in *inspection) inspectDedupWindow(ctx context.Context) {
	window := cmp.Or(in.Settings.DedupWindow, DefaultDedupWindow)
	_, err := in.js.CreateStream(ctx, jetstream.StreamConfig{Name: in.names.Stream(Name), Duplicates: window, AllowRollup: true, DenyPurge: true})
	switch limit := dedupWindowLimit(err); {
	case limit == 0:
	case in.Settings.DedupWindow > 0:
		in.add(StopsBridge, "%s", windowTooLong(window, limit))
	default:
		in.add(Warning, "the server's duplicate_window limit cuts the dedup window from %s to %s, so a later retry is stored as a new event; "+
			"raise the limit, or accept it with stream.dedup_window", window, limit)
	}
}

// inspectReplicas returns the limits for the replicas that the streams will have.
func (in *inspection) inspectReplicas() allowance {
	replicas := 1
	if events := in.streams[Name]; events != nil {
		replicas = events.Config.Replicas
	} else if in.clustered && allowanceOf(in.account, clusterReplicas).offered {
		replicas = clusterReplicas
	}
	if in.clustered && replicas == 1 && in.Settings.Replicas == 0 {
		in.add(Warning, "events have one replica although JetStream is a cluster, so they go with one server's disk; "+
			"set stream.replicas to 3 if the account allows it, or to 1 to accept that")
	}
	if in.single && in.Settings.Replicas > 1 {
		in.add(StopsBridge, "%s", limitAdvice[codeNotClustered])
	}
	limits := allowanceOf(in.account, cmp.Or(in.Settings.Replicas, replicas))
	if !limits.offered {
		in.add(StopsBridge, "%s", limitAdvice[codeNoTier])
	}
	return limits
}

func (in *inspection) inspectCounts(limits allowance) {
	if limit := limits.Limits.MaxStreams; limit > 0 && len(in.missing) > 0 && limits.Streams+len(in.missing) > limit {
		first := in.missing[max(limit-limits.Streams, 0)]
		in.add(severityOf(first), "the account's max_streams of %d leaves no room for stream %s; raise it to %d or more",
			limit, in.names.Stream(first), limits.Streams+len(in.missing)+1)
	}
	limit := limits.Limits.MaxConsumers
	if events := in.streams[Name]; events != nil && events.Config.MaxConsumers > 0 && (limit <= 0 || events.Config.MaxConsumers < limit) {
		limit = events.Config.MaxConsumers
	}
	if need := len(in.Consumers); limit > 0 && limit < need+readersAtOnce {
		severity := Warning
		if limit < need {
			severity = StopsConsumer
		}
		in.add(severity, "max_consumers of %d is too few for %d consumers and the bridge's own readers; raise it to %d or more", limit, need, need+readersAtOnce)
	}
}

// readersAtOnce is enough for the index, the check of the store and a command.
const readersAtOnce = 3

func (in *inspection) inspectStorage(limits allowance) {
	if !limits.offered {
		return
	}
	var reserved int64
	if events := in.streams[Name]; events != nil {
		reserved = max(events.Config.MaxBytes, 0)
	}
	switch wanted := in.Settings.MaxBytes; {
	case limits.storage() == 0:
		in.add(StopsBridge, "the account has no disk storage (max_file); give it some")
	case wanted > limits.perStream():
		in.add(StopsBridge, "stream.max_bytes is %s, and the account's disk_max_stream_bytes is %s; raise the one or lower the other",
			sizeText(wanted), sizeText(limits.perStream()))
	case wanted > reserved && (wanted > limits.storage() || limits.replicas == 1 && wanted-reserved > limits.storage()-int64(limits.ReservedStore)):
		in.add(StopsBridge, "stream.max_bytes is %s, and the account's storage (max_file) has room for %s with %d replicas; raise the one or lower the other",
			sizeText(wanted), sizeText(limits.storage()-int64(limits.ReservedStore)+reserved), limits.replicas)
	case len(in.missing) > 0 && limits.Limits.MaxBytesRequired && limits.storage()-int64(limits.ReservedStore) < leastBytes && limits.replicas == 1:
		in.add(severityOf(in.missing[0]), "the account's storage (max_file) is all reserved, which leaves no room for stream %s; raise it, or lower stream.max_bytes",
			in.names.Stream(in.missing[0]))
	case limits.used() > limits.storage()/10*9:
		in.add(Warning, "the account has used %s of its storage (max_file) of %s, at which events are refused; raise it, or run `bridge prune`",
			sizeText(limits.used()), sizeText(limits.storage()))
	}
}

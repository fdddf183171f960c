package stream

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATS tells nobody a user's permissions unless that is permitted too. So each is
// tested with a message that the server would turn down if it got past them.

// probeName stands for any reader or resource. No consumer can have it.
const probeName = "%check"

// permission is one that the bridge needs, and what is lost without it.
type permission struct {
	denial
	severity Severity
	purpose  string
}

// What the permissions are for.
const (
	forReceiving = "receive events"
	forConsumers = "run consumers"
	forUpkeep    = "maintain its streams"
	forCommands  = "run every command"
)

// permissionList gathers what an installation needs.
type permissionList struct {
	names  Names
	api    string
	needed []permission
}

func (l *permissionList) publish(severity Severity, purpose string, subjects ...string) {
	for _, subject := range subjects {
		l.needed = append(l.needed, permission{denial{subject: subject}, severity, purpose})
	}
}

func (l *permissionList) converse(severity Severity, purpose string, plainSubjects ...string) {
	for _, plain := range plainSubjects {
		l.publish(severity, purpose, l.names.Subject(plain))
		l.needed = append(l.needed, permission{denial{subscribe: true, subject: l.names.Subject(plain)}, severity, purpose})
	}
}

// call adds requests of the JetStream API, in which @ stands for a stream's name.
func (l *permissionList) call(severity Severity, purpose, plain string, requests ...string) {
	for _, request := range requests {
		l.publish(severity, purpose, l.api+strings.Replace(request, "@", l.names.Stream(plain), 1))
	}
}

func (l *permissionList) read(severity Severity, purpose, plain, reader string) {
	l.call(severity, purpose, plain, "CONSUMER.CREATE.@."+reader, "CONSUMER.MSG.NEXT.@."+reader, "CONSUMER.DELETE.@."+reader)
}

// neededPermissions lists what a plan needs. Without those to create, change or
// delete streams, a bridge can still serve on streams that are as it wants them.
func neededPermissions(js jetstream.JetStream, plan Plan, clustered bool) []permission {
	l := &permissionList{names: NamesOf(js), api: APIPrefix(js)}
	l.needed = append(l.needed, permission{denial{subscribe: true, subject: nats.InboxPrefix + probeName + ".*"}, StopsBridge, forReceiving})
	l.converse(StopsBridge, forReceiving, InstancesSubject, InstancesSubject+"."+probeName)
	for _, source := range plan.Sources {
		l.publish(StopsBridge, forReceiving, l.names.Subject(subjectPrefix+source+".%.%"))
		l.publish(StopsBridge, forReceiving, l.names.Subject(quarantinePrefix+source+".%.%"))
	}
	l.publish(StopsBridge, forReceiving, l.names.Subject(subjectPrefix+fillerToken), l.names.Subject(quarantinePrefix+fillerToken),
		l.names.Subject(ledgerPrefix+"probe.write"))
	for _, plain := range []string{Name, QuarantineName, LedgerName} {
		l.call(StopsBridge, forReceiving, plain, "STREAM.INFO.@")
		l.call(Warning, forUpkeep, plain, "STREAM.CREATE.@", "STREAM.UPDATE.@", "STREAM.PURGE.@")
		l.call(Warning, forCommands, plain, "STREAM.DELETE.@", "STREAM.RESTORE.@")
	}
	l.call(StopsBridge, forReceiving, LedgerName, "STREAM.MSG.GET.@")
	for _, plain := range []string{Name, QuarantineName} {
		// A duplicate is compared with its original, by one of the two.
		l.call(Warning, forReceiving, plain, "STREAM.MSG.GET.@", "DIRECT.GET.@")
		l.call(Warning, forUpkeep, plain, "STREAM.MSG.DELETE.@")
		l.read(Warning, forUpkeep, plain, probeName)
	}
	l.call(Warning, forUpkeep, IndexName, "INFO", "STREAM.NAMES", "STREAM.INFO.@", "STREAM.CREATE.@", "STREAM.PURGE.@")
	l.call(Warning, forUpkeep, KeptName, "STREAM.INFO.@", "STREAM.CREATE.@", "STREAM.MSG.GET.@", "STREAM.PURGE.@")
	l.publish(Warning, forUpkeep, l.names.Subject("bridge.index."+probeName), l.names.Subject("bridge.kept."+probeName))
	l.call(Warning, forCommands, Name, "STREAM.LIST", "CONSUMER.NAMES.@")
	l.converse(Warning, forCommands, "bridge.backup", "bridge.restore")
	l.publish(Warning, forCommands, "$JS.SNAPSHOT.RESTORE."+l.names.Stream(Name)+"."+probeName)
	if clustered {
		l.call(Warning, forUpkeep, Name, "STREAM.LEADER.STEPDOWN.@", "CONSUMER.LEADER.STEPDOWN.@."+probeName)
	}
	for _, consumer := range plan.Consumers {
		journal := JournalPrefix + consumer
		l.publish(StopsConsumer, forConsumers, l.names.Subject("bridge.consumer."+consumer+".log"))
		l.call(StopsConsumer, forConsumers, journal, "STREAM.INFO.@", "STREAM.MSG.GET.@")
		l.call(Warning, forConsumers, journal, "STREAM.CREATE.@", "STREAM.UPDATE.@", "STREAM.PURGE.@")
		l.read(StopsConsumer, forConsumers, journal, probeName)
	}
	if len(plan.Consumers) > 0 {
		l.call(Warning, forConsumers, Name, "CONSUMER.INFO.@."+probeName)
		l.read(StopsConsumer, forConsumers, Name, probeName)
		l.publish(Warning, forConsumers, "$JS.ACK."+l.names.Stream(Name)+"."+probeName+".0.0.0.0.0")
		l.converse(Warning, forConsumers, "bridge.standby."+probeName, "bridge.wake."+probeName)
	}
	return l.needed
}

// probe returns a message that changes nothing wherever it arrives. A stream
// stores none that expects another stream, and none can have this name. The API
// takes no request that is not JSON, nor one for a level that it does not have.
func probe(subject string) *nats.Msg {
	return &nats.Msg{Subject: subject, Data: []byte("{"), Header: nats.Header{
		jetstream.ExpectedStreamHeader: {"permission.check"},
		"Nats-Required-Api-Level":      {"1000000"},
	}}
}

// deniedAmong tests permissions, and closes the connection: violations come in
// the background, and only the close is known to be reported after them all.
func deniedAmong(ctx context.Context, conn *nats.Conn, needed []permission) (map[denial]bool, error) {
	denied, closed := map[denial]bool{}, make(chan struct{})
	conn.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if d, ok := parseDenial(err); ok {
			denied[d] = true
		}
	})
	conn.SetClosedHandler(func(*nats.Conn) { close(closed) })
	for _, p := range needed {
		if err := try(conn, p.denial); err != nil {
			return nil, err
		}
	}
	if err := conn.FlushWithContext(ctx); err != nil {
		return nil, err
	}
	conn.Close()
	select {
	case <-closed:
		return denied, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func try(conn *nats.Conn, use denial) error {
	if !use.subscribe {
		return conn.PublishMsg(probe(use.subject))
	}
	subscription, err := conn.SubscribeSync(use.subject)
	if err != nil {
		return err
	}
	return subscription.Unsubscribe()
}

// permissionFindings has one finding for each purpose that a denial affects.
func permissionFindings(needed []permission, denied map[denial]bool) (findings []Finding) {
	type effect struct {
		severity Severity
		purpose  string
	}
	lacking := map[effect][]string{}
	for _, p := range needed {
		if denied[p.denial] {
			e := effect{p.severity, p.purpose}
			lacking[e] = append(lacking[e], strings.ReplaceAll(p.String(), probeName, "*"))
		}
	}
	for e := range lacking {
		findings = append(findings, Finding{e.severity, fmt.Sprintf("the NATS user lacks permissions that the bridge needs to %s: %s; %s",
			e.purpose, strings.Join(lacking[e], ", "), permissionsAdvice)})
	}
	slices.SortFunc(findings, func(a, b Finding) int { return strings.Compare(a.Text, b.Text) })
	return findings
}

package senders

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/bridge/bridge/event"
)

// identity is a compiled [Identity], for the types that it matches.
type identity struct {
	types      event.Types
	id         template
	separators string // the bytes that end a value within the id
	resources  []resourceTemplate
	sequence   template
	require    []condition
}

type resourceTemplate struct {
	kind, id  template
	container bool
}

// scalar is text for a value on which a decision rests even if it is absent.
func (r *reading) scalar(t template) string {
	r.composite = false
	text := r.text(t)
	if r.composite {
		r.note("%s is an object or an array", t)
	}
	return text
}

func (p *program) identityFor(eventType string) *identity {
	last := len(p.identities) - 1
	for i := range last {
		if p.identities[i].types.Match(eventType) {
			return &p.identities[i]
		}
	}
	return &p.identities[last]
}

// identify sets the event's type, id, resource and sequence as far as they can
// be read, and says why it is not fit for the stream, if it is not.
func (r *reading) identify(e *event.Event, source *Source) (event.Reason, error) {
	e.Type = r.text(r.eventType)
	e.Type = cmp.Or(r.Aliases[e.Type], e.Type)
	rules := r.identityFor(e.Type)
	e.ID = r.join(rules.id, rules.separators)
	var found *resourceTemplate
	for i, resource := range rules.resources {
		if e.ResourceID = r.text(resource.id); e.ResourceID != "" {
			e.ResourceType, found = r.text(resource.kind), &rules.resources[i]
			break
		}
	}
	if e.Sequence = r.readCounter(rules); !e.Sequence.Valid() && source.ordersByTime(found) {
		e.Sequence = r.readChangeTime(e.Type, source.tolerance)
	}

	switch unmet := r.unmet(rules.require); {
	case len(e.Type) <= event.MaxField && !event.Types(r.KnownTypes).Match(e.Type):
		return event.UnknownEvent, fmt.Errorf("the type %.64q is not one that this sender is known to send", e.Type)
	case max(len(e.ID), len(e.Type), len(e.ResourceType), len(e.ResourceID)) > event.MaxField:
		return event.Malformed, fmt.Errorf("the event's id, type or resource is longer than %d bytes", event.MaxField)
	case max(len(e.Merchant), len(e.Environment)) > event.MaxScope:
		return event.Malformed, fmt.Errorf("the event's merchant or environment is longer than %d bytes", event.MaxScope)
	case e.ID == "" || e.ID == "true" || e.ID == "false":
		return event.Malformed, fmt.Errorf("the event has no id, which is made from %s", rules.id)
	case unmet != nil:
		return event.Malformed, fmt.Errorf("%s does not match %s", unmet.subject, unmet.pattern)
	default:
		return event.Malformed, r.problem
	}
}

func (r *reading) readCounter(rules *identity) event.Sequence {
	text := r.scalar(rules.sequence)
	if text == "" {
		return event.Sequence{}
	}
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		r.note("%s is not a whole number that fits 64 bits", rules.sequence)
	}
	return event.Sequence{Kind: event.Counter, Value: value}
}

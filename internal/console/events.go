package console

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/lookup"
	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/ordering"
	"github.com/bridge/bridge/stream"
)

const (
	// A search also looks for its text in this many of the newest quarantined
	// requests, and shows this many of them and of the refused ones.
	quarantineSearched = 500
	maxLeads           = 5
)

type eventList struct {
	Form     url.Values
	Sources  []string
	Mistake  error
	Filtered bool
	Rows     []eventRow
	pager
	// Quarantined and Refused are requests that mention the text searched for.
	Quarantined []event.Quarantined
	Refused     []*refusal
}

// eventRow is an event with what became of it.
type eventRow struct {
	ops.Step
	Handlings []ops.Handling
}

func (c *Console) eventsPage(r *request) (view, error) {
	list := &eventList{Form: r.URL.Query(), Sources: c.sourceNames(r.FormValue("source"))}
	v := view{template: "events", Title: "Events", Section: "/events", Data: list}
	filter, err := selection(r.Request)
	if err != nil {
		list.Mistake, v.status = err, http.StatusBadRequest
		return v, nil
	}
	q := lookup.Query{Filter: filter, Text: strings.TrimSpace(r.FormValue("q")), NewestFirst: true}
	list.Filtered, v.Live = q.Text != "" || len(selectionFields(filter)) > 0, q.To == 0

	events, err := take(lookup.Events(r.Context(), c.opts.Store, q), func(e *event.Event) { e.Body = nil })
	if err != nil {
		return v, err
	}
	events, list.pager = newestPage(r, events, func(e event.Event) uint64 { return e.Offset })
	steps := make([]ops.Step, len(events))
	for i, e := range events {
		steps[i].Event = e
	}
	if list.Rows, err = c.eventRows(r, steps); err != nil || q.Text == "" || q.To != 0 {
		return v, err
	}
	list.Refused = c.refusals.mentioning(q.Text, maxLeads)
	list.Quarantined, err = c.quarantineMentioning(r, q.Text)
	return v, err
}

func (c *Console) quarantineMentioning(r *request, text string) ([]event.Quarantined, error) {
	state, err := ops.QuarantineState(r.Context(), c.opts.Store)
	if err != nil {
		return nil, err
	}
	q := ops.QuarantineQuery{Limit: maxLeads, Match: func(q event.Quarantined) bool { return q.ID == text || mentions(q.Body, text) }}
	if state.Msgs > quarantineSearched {
		q.From = state.LastSeq - quarantineSearched + 1
	}
	return ops.RecentQuarantined(r.Context(), c.opts.Store, q)
}

// mentions reports whether body has text, and not as part of a longer word or number.
func mentions(body []byte, text string) bool {
	inWord := func(i int) bool {
		return i >= 0 && i < len(body) && (body[i] >= '0' && body[i] <= '9' || body[i]|0x20 >= 'a' && body[i]|0x20 <= 'z')
	}
	for from := 0; ; {
		i := bytes.Index(body[from:], []byte(text))
		if i < 0 || !inWord(from+i-1) && !inWord(from+i+len(text)) {
			return i >= 0
		}
		from += i + len(text)
	}
}

// eventRows adds what the consumers that select each event did with it.
func (c *Console) eventRows(r *request, steps []ops.Step) ([]eventRow, error) {
	events := make([]event.Event, len(steps))
	for i, step := range steps {
		events[i] = step.Event
	}
	handlings, err := ops.Handlings(r.Context(), c.opts.Store, events)
	if err != nil {
		return nil, err
	}
	rows := make([]eventRow, len(steps))
	for i, step := range steps {
		rows[i] = eventRow{step, slices.DeleteFunc(handlings[i], func(h ops.Handling) bool { return h.Fate == consumers.NotSelected })}
	}
	return rows, nil
}

type eventDetail struct {
	event.Event
	Handlings []ops.Handling
	Shown     body
}

func (c *Console) eventPage(r *request) (view, error) {
	e, err := c.event(r.Request)
	if err != nil {
		return view{}, err
	}
	handlings, err := ops.Handlings(r.Context(), c.opts.Store, []event.Event{e})
	if err != nil {
		return view{}, err
	}
	detail := eventDetail{e, handlings[0], newBody(r, e.Body)}
	return view{template: "event", Title: fmt.Sprintf("Event #%d", e.Offset), Section: "/events", Live: true, Data: detail}, nil
}

func (c *Console) eventBody(r *http.Request) (string, []byte, error) {
	e, err := c.event(r)
	return "event", e.Body, err
}

func (c *Console) event(r *http.Request) (event.Event, error) {
	e, err := ops.Event(r.Context(), c.opts.Store, pathNumber(r, "offset"))
	if err != nil {
		return e, fmt.Errorf("event at %w", err)
	}
	return e, nil
}

type timeline struct {
	event.Resource
	Rows []eventRow
	// Later and First are links to other pages of the timeline, or empty.
	Later, First string
}

func (c *Console) resourcePage(r *request) (view, error) {
	t := timeline{Resource: event.Resource{Source: r.FormValue("source"), Type: r.FormValue("type"), ID: r.FormValue("id")}}
	if t.Source == "" || t.ID == "" {
		return view{}, fmt.Errorf("resource %w", stream.ErrNotFound)
	}
	from, highest := cursor(r, "from"), ordering.Highest{}
	for name, kind := range map[string]event.SequenceKind{"counter": event.Counter, "clock": event.Clock} {
		if value, err := strconv.ParseInt(r.FormValue(name), 10, 64); err == nil {
			highest = highest.With(event.Sequence{Kind: kind, Value: value})
		}
	}
	steps, err := take(ops.Timeline(r.Context(), c.opts.Store, t.Resource, from, highest), func(s *ops.Step) { s.Body = nil })
	if err != nil {
		return view{}, err
	}
	if len(steps) > pageSize {
		next := steps[pageSize]
		steps, t.Later = steps[:pageSize], r.linkWith("from", next.Offset, "counter", next.Before.Of(event.Counter), "clock", next.Before.Of(event.Clock))
	}
	if from != 0 {
		t.First = resourceLink(t.Resource)
	}
	t.Rows, err = c.eventRows(r, steps)
	return view{template: "resource", Title: "Timeline", Section: "/events", Live: t.Later == "", Data: t}, err
}

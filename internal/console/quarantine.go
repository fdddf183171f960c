package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/stream"
)

type quarantineList struct {
	stream.QuarantineFilter
	Sources []string
	Reasons []event.Reason
	Rows    []event.Quarantined
	pager
}

func (c *Console) quarantinePage(r *request) (view, error) {
	list := quarantineList{
		QuarantineFilter: stream.QuarantineFilter{Source: r.FormValue("source"), Reason: event.Reason(r.FormValue("reason"))},
		Sources:          c.sourceNames(r.FormValue("source")),
		Reasons:          []event.Reason{event.Conflict, event.UnknownEvent, event.WrongScope, event.Malformed},
	}
	q := ops.QuarantineQuery{QuarantineFilter: list.QuarantineFilter, To: cursor(r, "to"), Limit: pageSize + 1}
	rows, err := ops.RecentQuarantined(r.Context(), c.opts.Store, q)
	list.Rows, list.pager = newestPage(r, rows, func(q event.Quarantined) uint64 { return q.Offset })
	return view{template: "quarantine", Title: "Quarantine", Section: "/quarantine", Live: q.To == 0, Data: list}, err
}

type quarantinedDetail struct {
	event.Quarantined
	Shown body
	// Difference is set for a conflict whose original is still stored.
	Difference *difference
}

func (c *Console) quarantinedPage(r *request) (view, error) {
	q, err := c.quarantined(r.Request)
	if err != nil {
		return view{}, err
	}
	detail := &quarantinedDetail{Quarantined: q, Shown: newBody(r, q.Body)}
	v := view{template: "quarantined", Title: fmt.Sprintf("Quarantined request #%d", q.Offset), Section: "/quarantine", Data: detail}
	if q.Reason != event.Conflict {
		return v, nil
	}
	original, err := ops.Event(r.Context(), c.opts.Store, q.Original)
	if errors.Is(err, stream.ErrNotFound) {
		return v, nil
	} else if err != nil {
		return v, err
	}
	d, err := newDifference(original.Body, q.Body)
	detail.Difference = &d
	return v, err
}

func (c *Console) quarantined(r *http.Request) (event.Quarantined, error) {
	return c.opts.Store.Quarantined(r.Context(), pathNumber(r, "offset"))
}

func (c *Console) quarantinedBody(r *http.Request) (string, []byte, error) {
	q, err := c.quarantined(r)
	return "quarantined", q.Body, err
}

// onQuarantined reads the request in the path and starts an action on it.
func (c *Console) onQuarantined(r *http.Request, name string) (event.Quarantined, action, error) {
	q, err := c.quarantined(r)
	subject := fmt.Sprintf("quarantine offset %d, source %s, reason %s, id %q", q.Offset, q.Source, q.Reason, q.ID)
	return q, action{name: name, subject: subject, back: "/quarantine"}, err
}

func (c *Console) release(r *http.Request) (action, error) {
	q, a, err := c.onQuarantined(r, "quarantine release")
	a.question = &question{
		Title: fmt.Sprintf("Release request #%d?", q.Offset), Button: "Release",
		Consequence: "It is checked again under today's config. If it passes, it becomes an event and consumers act on it.",
	}
	a.do = func(ctx context.Context) (string, error) {
		events, err := ops.Release(ctx, c.opts.Store, c.opts.Routing(), q)
		if err != nil {
			return "", err
		}
		notice := fmt.Sprintf("Released request #%d into %s as event #%d", q.Offset, events[0].Source, events[0].Offset)
		if len(events) > 1 {
			notice += fmt.Sprintf(" and %d more", len(events)-1)
		}
		return notice + ".", nil
	}
	return a, err
}

func (c *Console) dropQuarantined(r *http.Request) (action, error) {
	q, a, err := c.onQuarantined(r, "quarantine drop")
	a.question = &question{
		Title: fmt.Sprintf("Drop request #%d?", q.Offset), Button: "Drop", Danger: true,
		Consequence: "This deletes the only copy, and the sender may never send it again.",
	}
	a.do = func(ctx context.Context) (string, error) {
		return done(fmt.Sprintf("Dropped request #%d.", q.Offset), c.opts.Store.DropQuarantined(ctx, q.Offset))
	}
	return a, err
}

package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/bridge/bridge/consumers"
)

func (c *Console) consumersPage(r *request) (view, error) {
	return view{template: "consumers", Title: "Consumers", Section: "/consumers", Live: true}, r.Trouble
}

func (c *Console) consumerPage(r *request) (view, error) {
	status, err := r.consumer(r.PathValue("name"))
	return view{template: "consumer", Title: status.Name, Section: "/consumers", Live: true, Data: status}, err
}

// consumer returns the status of the consumer of that name.
func (g glance) consumer(name string) (consumers.Status, error) {
	if i := slices.IndexFunc(g.Consumers, func(s consumers.Status) bool { return s.Name == name }); i >= 0 {
		return g.Consumers[i], nil
	}
	if g.Trouble != nil {
		return consumers.Status{}, g.Trouble
	}
	return consumers.Status{}, fmt.Errorf("consumer %q: %w", name, consumers.ErrNotFound)
}

// onConsumer opens the consumer in the request's path and starts an action on it.
func (c *Console) onConsumer(r *http.Request, name string) (*consumers.Consumer, action, error) {
	consumer, err := consumers.Open(r.Context(), c.opts.Store, r.PathValue("name"))
	if err != nil {
		return nil, action{}, err
	}
	return consumer, action{name: name, subject: "consumer " + consumer.Name(), back: "/consumers/" + consumer.Name()}, nil
}

func (c *Console) pause(r *http.Request) (action, error) {
	consumer, a, err := c.onConsumer(r, "pause")
	a.do = func(ctx context.Context) (string, error) {
		return done("Paused "+consumer.Name()+". Its events wait until you resume it.", consumer.Pause(ctx))
	}
	return a, err
}

func (c *Console) resume(r *http.Request) (action, error) {
	consumer, a, err := c.onConsumer(r, "resume")
	a.do = func(ctx context.Context) (string, error) {
		return done("Resumed "+consumer.Name()+".", consumer.Resume(ctx))
	}
	return a, err
}

func (c *Console) replay(r *http.Request) (action, error) {
	consumer, a, err := c.onConsumer(r, "replay")
	if err != nil {
		return a, err
	}
	filter, err := selection(r)
	if err != nil {
		return a, err
	}
	plan, err := consumer.PlanReplay(r.Context(), consumers.Replay{
		Sources: filter.Sources, Types: filter.Types, ID: filter.ID, ResourceID: filter.ResourceID,
		Since: filter.Since, Until: filter.Until, From: filter.From, To: filter.To, Reapply: r.FormValue("reapply") != "",
	})
	if err != nil {
		return a, err
	}
	var skipped string
	if plan.Skipped > 0 {
		skipped = fmt.Sprintf(" Left out: %s that it dropped as stale or repeated, which you can replay singly.", counted(plan.Skipped, "event"))
	}
	if plan.Count == 0 {
		return a, mistake{errors.New("No event that " + consumer.Name() + " has read fits this selection." + skipped)}
	}

	filter.To = plan.To // so that the answer takes in no event that came after the question
	fields, inbox := selectionFields(filter), "An SQL inbox skips what it has already applied."
	if plan.Reapply {
		fields.Set("reapply", "yes")
		inbox = "An SQL inbox will apply each a second time."
	}
	what := counted(plan.Count, "event") + " to " + consumer.Name()
	a.subject += ", " + fields.Encode()
	a.question = &question{
		Title: "Replay " + what + "?", Button: "Replay", Danger: plan.Reapply, Fields: fields,
		Consequence: "The handler gets each again, marked as a replay. " + inbox + skipped,
	}
	a.do = func(ctx context.Context) (string, error) {
		return done("Replaying "+what+".", consumer.Replay(ctx, plan))
	}
	return a, nil
}

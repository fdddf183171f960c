package console

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/bridge/bridge/consumers"
)

type deadList struct {
	Consumer consumers.Status
	Letters  []consumers.DeadLetter
	// Later and First are links to other pages of the list, or empty.
	Later, First string
}

// deadPage shows one consumer's dead letters: by default the first that has any.
func (c *Console) deadPage(r *request) (v view, err error) {
	list := new(deadList)
	v = view{template: "dead", Title: "Dead letters", Section: "/dead", Data: list}
	name := r.FormValue("consumer")
	if name == "" {
		i := slices.IndexFunc(r.Consumers, func(s consumers.Status) bool { return s.Dead > 0 })
		if i < 0 {
			return v, r.Trouble
		}
		name = r.Consumers[i].Name
	}
	if list.Consumer, err = r.consumer(name); err != nil {
		return v, err
	}
	consumer, err := consumers.Open(r.Context(), c.opts.Store, name)
	if err != nil {
		return v, err
	}
	from := cursor(r, "from")
	list.Letters, err = take(consumer.DeadLetters(r.Context(), from), func(d *consumers.DeadLetter) { d.Body = nil })
	if len(list.Letters) > pageSize {
		list.Letters, list.Later = list.Letters[:pageSize], r.linkWith("consumer", name, "from", list.Letters[pageSize].Offset)
	}
	if from != 0 {
		list.First = "/dead?consumer=" + name
	}
	return v, err
}

// onDead starts an action on a consumer's dead letters, or on the one in the path.
func (c *Console) onDead(r *http.Request, name string) (*consumers.Consumer, action, error) {
	consumer, a, err := c.onConsumer(r, name)
	if offset := pathNumber(r, "offset"); offset != 0 {
		a.subject += fmt.Sprintf(", event %d", offset)
	}
	a.back = "/dead?consumer=" + r.PathValue("name")
	return consumer, a, err
}

func (c *Console) retryDead(r *http.Request) (action, error) {
	consumer, a, err := c.onDead(r, "dead retry")
	offset := pathNumber(r, "offset")
	a.do = func(ctx context.Context) (string, error) {
		return done(fmt.Sprintf("Event #%d is back in the queue of %s.", offset, consumer.Name()), consumer.RetryDead(ctx, offset))
	}
	return a, err
}

func (c *Console) dropDead(r *http.Request) (action, error) {
	consumer, a, err := c.onDead(r, "dead drop")
	if err != nil {
		return a, err
	}
	offset := pathNumber(r, "offset")
	a.question = &question{
		Title: fmt.Sprintf("Drop dead letter #%d?", offset), Button: "Drop", Danger: true,
		Consequence: consumer.Name() + " gives this event up without applying it. Other consumers are not affected.",
	}
	a.do = func(ctx context.Context) (string, error) {
		return done(fmt.Sprintf("Dropped dead letter #%d of %s.", offset, consumer.Name()), consumer.DropDead(ctx, offset))
	}
	return a, nil
}

func (c *Console) retryAllDead(r *http.Request) (action, error) {
	q := question{Button: "Retry", Consequence: "Each goes to the back of its resource's queue with fresh attempts. The ordering rule still applies."}
	return c.onAllDead(r, "dead retry all", q, "Retrying", (*consumers.Consumer).RetryAllDead)
}

func (c *Console) dropAllDead(r *http.Request) (action, error) {
	q := question{Button: "Drop", Danger: true, Consequence: "It gives them up without applying them, along with any that die before you answer."}
	return c.onAllDead(r, "dead drop all", q, "Dropped", (*consumers.Consumer).DropAllDead)
}

func (c *Console) onAllDead(r *http.Request, name string, q question, verb string,
	do func(*consumers.Consumer, context.Context) (uint64, error),
) (action, error) {
	consumer, a, err := c.onDead(r, name)
	if err != nil {
		return a, err
	}
	status, err := consumer.Status(r.Context())
	letters := func(n uint64) string { return counted(n, "dead letter") + " of " + consumer.Name() }
	q.Title, q.Button = q.Button+" "+letters(status.Dead)+"?", q.Button+" all"
	a.question = &q
	a.do = func(ctx context.Context) (string, error) {
		count, err := do(consumer, ctx)
		return done(verb+" "+letters(count)+".", err)
	}
	return a, err
}

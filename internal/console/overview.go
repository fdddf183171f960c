package console

import (
	"slices"
	"time"

	"github.com/bridge/bridge/senders"
)

type overview struct {
	// Unready is why events cannot be stored, if they cannot.
	Unready error
	// Stored is set if the store answered, and then so are the figures below.
	Stored               bool
	Events, Bytes, Limit uint64
	Latest               time.Time
	Waiting              uint64

	Periods []period
	Period  period
	Sources []sourceCard
}

type sourceCard struct {
	Name     string
	KeyError error
	Chart    chart
}

func (c *Console) overviewPage(r *request) (view, error) {
	chosen := max(slices.IndexFunc(periods[:], func(p period) bool { return p.Name == r.FormValue("period") }), 0)
	o := overview{Unready: c.opts.Ready(r.Context()), Periods: periods[:], Period: periods[chosen]}
	if r.Trouble == nil {
		info, err := c.opts.Store.Info(r.Context())
		if err != nil {
			return view{}, err
		}
		o.Stored, o.Events, o.Bytes, o.Latest = true, info.State.Msgs, info.State.Bytes, info.State.LastTime
		o.Limit = uint64(max(info.Config.MaxBytes, 0))
	}
	for _, status := range r.Consumers {
		o.Waiting += status.Lag
	}
	now := time.Now()
	for _, source := range c.opts.Routing().Sources {
		keys, _ := source.KeyStatus()
		history := c.traffic.history(source.Name(), chosen, now)
		o.Sources = append(o.Sources, sourceCard{source.Name(), keys.LastError, newChart(history, o.Period, now)})
	}
	return view{template: "overview", Title: "Overview", Section: "/", Live: true, Data: o}, nil
}

// sourceNames returns the configured sources, and also another if it is not empty.
func (c *Console) sourceNames(also string) (names []string) {
	for _, source := range c.opts.Routing().Sources {
		names = append(names, source.Name())
	}
	if also != "" && !slices.Contains(names, also) {
		names = append(names, also)
	}
	return names
}

// source returns the configured source of that name, or nil, and all others.
func (c *Console) source(name string) (found *senders.Source, others []*senders.Source) {
	for _, source := range c.opts.Routing().Sources {
		if source.Name() == name {
			found = source
		} else {
			others = append(others, source)
		}
	}
	return found, others
}

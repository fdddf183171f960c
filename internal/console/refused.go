package console

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bridge/bridge/ingress"
	"github.com/bridge/bridge/senders"
	"github.com/bridge/bridge/stream"
)

// doctorTimeout bounds a diagnosis, which may have to fetch the sender's keys.
const doctorTimeout = 3 * time.Second

type refusalList struct {
	Rows []*refusal
	// Source is the one source to show, or empty.
	Source  string
	Sources []string
	pager
}

func (c *Console) refusalsPage(r *request) (view, error) {
	list, to := refusalList{Source: r.FormValue("source"), Sources: c.sourceNames("")}, cursor(r, "to")
	list.Rows = slices.DeleteFunc(c.refusals.list(), func(r *refusal) bool {
		return list.Source != "" && r.Source != list.Source || to != 0 && r.Number > to
	})
	list.Rows, list.pager = newestPage(r, list.Rows, func(r *refusal) uint64 { return r.Number })
	return view{template: "refusals", Title: "Refused requests", Section: "/refused", Live: to == 0, Data: list}, nil
}

type refusalDetail struct {
	*refusal
	// Diagnosis is set if the signature or the time failed, and the request was kept.
	Diagnosis *senders.Diagnosis
	Advice    string
}

func (c *Console) refusalPage(r *request) (view, error) {
	all := c.refusals.list()
	i := slices.IndexFunc(all, func(other *refusal) bool { return other.Number == pathNumber(r.Request, "number") })
	if i < 0 {
		return view{}, fmt.Errorf("refused request %w; only the latest are remembered, and none across a restart", stream.ErrNotFound)
	}
	detail := refusalDetail{refusal: all[i], Advice: advice[all[i].Result]}
	source, others := c.source(detail.Source)
	if source != nil && detail.request != nil && (detail.Result == ingress.InvalidSignature || detail.Result == ingress.StaleTimestamp) {
		ctx, cancel := context.WithTimeout(r.Context(), doctorTimeout)
		defer cancel()
		detail.Diagnosis = new(source.Diagnose(ctx, *detail.request, others))
	}
	return view{template: "refusal", Title: "Refused request", Section: "/refused", Data: detail}, nil
}

const (
	undiagnosed = "The request was too large to keep, or its source is gone. Capture one and run bridge verify on it."
	keptAside   = "The signature was good, so the request is kept in quarantine."
)

// advice is what to say of a refusal where the doctor has nothing to judge.
var advice = map[ingress.Result]string{
	ingress.InvalidSignature: undiagnosed,
	ingress.StaleTimestamp:   undiagnosed,
	ingress.Conflict:         keptAside,
	ingress.WrongScope:       keptAside,
	ingress.Malformed:        keptAside,
	ingress.NotFound:         "Compare the URL at the sender with the source's path. The path is not shown here, as it may be a secret. Scanners cause this too.",
	ingress.MethodNotAllowed: "Webhooks are POST requests. A browser, a health check or a redirect on the way may have made this one.",
	ingress.TooLarge:         "If the sender's events are really this large, raise the source's max_body and have them sent again.",
	ingress.Busy:             "More requests were in flight than the bridge takes. The sender was asked to try again.",
	ingress.Failed:           "The fault was on our side or on the network, so the sender was asked to try again.",
}

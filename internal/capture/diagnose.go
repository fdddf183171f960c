package capture

import (
	"context"
	"time"

	"github.com/bridge/bridge/senders"
)

// Diagnose returns the diagnosis of the reading of the body that comes nearest
// to being valid, and what that reading assumes.
func (r Request) Diagnose(ctx context.Context, source *senders.Source, others []*senders.Source, at time.Time) (best senders.Diagnosis, assumed string) {
	for i, body := range r.Bodies {
		request := senders.Request{Method: r.Method, Path: r.Path, Query: r.Query, Header: r.Header, Body: body.Bytes, ReceivedAt: at}
		if diagnosis := source.Diagnose(ctx, request, others); i == 0 || nearness(diagnosis) > nearness(best) {
			best, assumed = diagnosis, body.Assumed
		}
		if best.Valid {
			break
		}
	}
	return best, assumed
}

func nearness(d senders.Diagnosis) int {
	switch {
	case d.Valid:
		return 3
	case d.Cause == senders.CauseUnknown || d.Cause == senders.CauseKeysUnavailable:
		return 0
	case d.Cause == senders.CauseTrailingNewline || d.Cause == senders.CauseBodyRewritten:
		return 1 // It may be the reading that is at fault.
	default:
		return 2
	}
}

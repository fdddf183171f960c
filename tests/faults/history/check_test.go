package history

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	received  = Answer{200, "RECEIVED"}
	duplicate = Answer{200, "DUPLICATE"}
	failed    = Answer{503, "FAILED"}
	conflict  = Answer{409, "CONFLICT"}
	unsigned  = Answer{401, "INVALID_SIGNATURE"}
)

func at(second int) time.Time { return time.Unix(1_000_000+int64(second), 0) }

func eventOf(id, resource string, sequence int64) Event {
	return Event{Source: "shop", ID: id, Type: "paid", Resource: resource, Sequence: sequence, Body: DigestOf([]byte(id))}
}

// story returns a history in which each event was received and is stored.
func story(events ...Event) *History {
	h := &History{Calm: at(1000), Released: at(4000)}
	for _, e := range events {
		h.send(e, Genuine, received)
		h.store(e)
	}
	return h
}

// store appends an event at the next offset.
func (h *History) store(e Event) *Stored {
	offset := uint64(1)
	if len(h.Stream) > 0 {
		offset += h.Stream[len(h.Stream)-1].Offset
	}
	h.Stream = append(h.Stream, Stored{Event: e, Offset: offset, At: at(99)})
	return &h.Stream[len(h.Stream)-1]
}

func (h *History) send(e Event, kind Kind, answers ...Answer) *Delivery {
	h.Deliveries = append(h.Deliveries, Delivery{Event: e, Kind: kind, Began: at(0), Answers: answers})
	return &h.Deliveries[len(h.Deliveries)-1]
}

// broken returns the promise and rule of each violation, on a line each.
func broken(h *History) string {
	var rules []string
	for _, v := range Check(h).Violations {
		rules = append(rules, fmt.Sprint(v.Promise, " ", v.Rule))
	}
	return strings.Join(rules, "\n")
}

func TestAnswersAndStore(t *testing.T) {
	first, second, rival := eventOf("a", "r", 1), eventOf("b", "r", 2), eventOf("a", "r", 1)
	rival.Body++
	keep := func(h *History, e Event) *History { h.Quarantine = append(h.Quarantine, e.Body); return h }
	for name, test := range map[string]struct {
		change func(*History)
		want   string
	}{
		"a duplicate":                      {func(h *History) { h.send(first, Genuine, Answer{}, failed, duplicate) }, ""},
		"an outage beyond all attempts":    {func(h *History) { h.send(second, Genuine, failed, Answer{408, ""}, Answer{429, ""}) }, ""},
		"stored without an answer":         {func(h *History) { h.send(second, Genuine, Answer{}); h.store(second) }, ""},
		"a recorded conflict":              {func(h *History) { keep(h, rival).send(rival, Genuine, duplicate) }, ""},
		"a refused conflict":               {func(h *History) { keep(h, rival).send(rival, Genuine, conflict).Strict = true }, ""},
		"a refused forgery":                {func(h *History) { h.send(second, Forged, failed, unsigned) }, ""},
		"a quarantined request":            {func(h *History) { keep(h, second).send(second, Unusable, Answer{400, "MALFORMED"}) }, ""},
		"equal replicas":                   {func(h *History) { h.Replicas = map[string][]Stored{"n1": h.Stream} }, ""},
		"a lost event":                     {func(h *History) { h.Stream = nil }, "1 acknowledged and lost"},
		"a duplicate of nothing":           {func(h *History) { h.send(second, Genuine, duplicate) }, "1 acknowledged and lost"},
		"an event that its rival outlasts": {func(h *History) { h.send(rival, Genuine, Answer{}); h.Stream[0].Event = rival }, "1 acknowledged and lost"},
		"a short replica":                  {func(h *History) { h.Replicas = map[string][]Stored{"n1": {}} }, "1 replicas differ"},
		"a diverged replica":               {func(h *History) { h.Replicas = map[string][]Stored{"n1": story(second).Stream} }, "1 replicas differ"},
		"a 401 for a good signature":       {func(h *History) { h.send(second, Genuine, failed, unsigned) }, "2 refused for good"},
		"a 409 for the stored body":        {func(h *History) { h.send(first, Genuine, conflict).Strict = true }, "2 refused for good"},
		"a 409 that makes a sender stop":   {func(h *History) { keep(h, rival).send(rival, Genuine, conflict) }, "2 refused for good"},
		"failures after the last fault":    {func(h *History) { h.send(second, Genuine, failed).Began = at(1001) }, "2 no verdict without a fault"},
		"an event stored twice":            {func(h *History) { h.store(first) }, "3 stored twice"},
		"an event received twice":          {func(h *History) { h.send(first, Genuine, received) }, "3 received twice"},
		"a dropped conflict":               {func(h *History) { h.send(rival, Genuine, duplicate) }, "3 not quarantined"},
		"a conflict answered 200":          {func(h *History) { keep(h, rival).send(rival, Genuine, duplicate).Strict = true }, "3 conflict not refused"},
		"a dropped unusable request":       {func(h *History) { h.send(second, Unusable, Answer{403, "WRONG_SCOPE"}) }, "3 not quarantined"},
		"an accepted forgery":              {func(h *History) { h.send(second, Forged, duplicate) }, "3 forgery not refused"},
		"a stored forgery":                 {func(h *History) { h.send(second, Forged, unsigned); h.store(second) }, "3 stored but never sent"},
		"a quarantined forgery":            {func(h *History) { keep(h, second).send(second, Forged, unsigned) }, "3 quarantined without cause"},
		"an event stored with other data":  {func(h *History) { h.Stream[0].Sequence++ }, "3 stored but never sent"},
	} {
		t.Run(name, func(t *testing.T) {
			h := story(first)
			test.change(h)
			require.Equal(t, test.want, broken(h))
		})
	}
}

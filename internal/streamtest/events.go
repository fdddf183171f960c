package streamtest

import (
	"context"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
)

// Source is the source of every [Numbered] event.
const Source = "shop"

// Numbered returns the nth event of an endless series, which goes round ten
// resources with n as its sequence.
func Numbered(n int) event.Event {
	return event.Event{
		Source: Source, ID: fmt.Sprint("e", n), Type: "order.updated", ResourceType: "order", ResourceID: fmt.Sprint(n % 10),
		Sequence:   event.Sequence{Kind: event.Counter, Value: int64(n)},
		ReceivedAt: time.Now(), Body: fmt.Appendf(nil, `{"n":%d}`, n),
	}
}

// AppendNumbered stores the events from first to last of the [Numbered] series.
func (s *Server) AppendNumbered(first, last int) {
	s.t.Helper()
	var events []event.Event
	for n := first; n <= last; n++ {
		events = append(events, Numbered(n))
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_, err := s.AppendAll(ctx, events)
	require.NoError(s.t, err)
}

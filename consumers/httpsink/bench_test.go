package httpsink_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/httpsink"
	"github.com/bridge/bridge/event"
)

// BenchmarkPost sends signed 1 KiB events, eight at a time for each CPU, to an
// endpoint that does nothing.
func BenchmarkPost(b *testing.B) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	defer listener.Close()
	go fasthttp.Serve(listener, func(*fasthttp.RequestCtx) {}) //nolint:errcheck // It ends with the listener.

	handle := newSink(b, httpsink.Config{URL: "http://" + listener.Addr().String(), Secret: secret})
	d := &consumers.Delivery{Consumer: "bench", Attempt: 1, Event: event.Event{
		Source: "shop", ID: "evt_1", Type: "subscription.updated", ResourceType: "subscription", ResourceID: "sub_1",
		Sequence: event.Sequence{Kind: event.Counter, Value: 1}, Body: fmt.Appendf(nil, `{"note":%q}`, strings.Repeat("x", 1013)),
	}}
	b.SetParallelism(8)
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := handle(b.Context(), d); err != nil {
				b.Error(err)
			}
		}
	})
}

package ingress

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders"
)

// faultyStore does what no real store does on demand: it hangs or panics.
type faultyStore struct {
	Store
	append func(context.Context) error
}

func (s faultyStore) AppendAll(ctx context.Context, _ []event.Event) ([]event.Receipt, error) {
	return []event.Receipt{{Outcome: event.Stored}}, s.append(ctx)
}

var (
	signer   = standin.SixMM{Secret: "secret"}
	generous = limits{read: time.Minute, upload: time.Minute, store: time.Minute, inFlight: 100}
)

func start(t *testing.T, limits limits, store func(context.Context) error) (*Server, string) {
	t.Helper()
	t.Parallel()
	sender, _ := senders.Preset("6mm")
	source, err := senders.NewSource(senders.Config{Name: "funds", Sender: sender, Secrets: []string{signer.Secret}, Merchant: "16"})
	require.NoError(t, err)
	endpoint, err := senders.NewEndpoint(source)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := newServer(Routes{"": endpoint}, Options{Store: faultyStore{append: store}}, limits)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = listener.Close() })
	return server, listener.Addr().String()
}

func send(t *testing.T, address string, size int) standin.Answer {
	answer, err := standin.Send(t.Context(), "http://"+address, signer, standin.FundsEvent{FailReason: strings.Repeat("x", size)}.Body())
	if err != nil {
		answer.Result = err.Error()
	}
	return answer
}

// begin writes the start of a request and returns a function that reads the status.
func begin(t *testing.T, address, request string) (status func() int) {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: x\r\n"+request)
	require.NoError(t, err)
	return func() int {
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
}

func accept(context.Context) error { return nil }

func TestPanicCostsOneRequest(t *testing.T) {
	faults := make(chan bool, 1)
	faults <- true
	_, address := start(t, generous, func(context.Context) error {
		select {
		case <-faults:
			panic("a fault")
		default:
			return nil
		}
	})
	require.Equal(t, "503 FAILED", send(t, address, 0).String())
	require.Equal(t, "200 RECEIVED", send(t, address, 0).String())
}

func TestSlowStoreAsksForARetry(t *testing.T) {
	limits := generous
	limits.store = 10 * time.Millisecond
	_, address := start(t, limits, func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	})
	answer := send(t, address, 0)
	require.Equal(t, "503 FAILED", answer.String())
	require.NotEmpty(t, answer.Header.Get("Retry-After"))
}

func TestTooMuchInFlightIsBusy(t *testing.T) {
	limits := generous
	limits.inFlight = 1
	gate, first := make(chan bool), make(chan standin.Answer)
	_, address := start(t, limits, func(context.Context) error {
		gate <- true
		<-gate
		return nil
	})
	go func() { first <- send(t, address, 0) }()
	<-gate
	answer := send(t, address, 0)
	require.Equal(t, "429 BUSY", answer.String())
	require.NotEmpty(t, answer.Header.Get("Retry-After"))
	gate <- true
	require.Equal(t, "200 RECEIVED", (<-first).String())
}

func TestStalledRequestsTimeOut(t *testing.T) {
	limits := generous
	limits.read, limits.upload = 500*time.Millisecond, 500*time.Millisecond
	_, address := start(t, limits, accept)
	var statuses []func() int
	for _, request := range []string{
		"X-Half",
		"Content-Length: 10\r\n\r\n",
		"Content-Length: 10\r\n\r\n{}",
		"Content-Length: 1000000\r\n\r\n" + strings.Repeat("x", 50000),
		"Transfer-Encoding: chunked\r\n\r\n5\r\n{}",
	} {
		statuses = append(statuses, begin(t, address, request))
	}
	for i, status := range statuses {
		require.Equal(t, http.StatusRequestTimeout, status(), i)
	}
}

func TestBadRequestsAreRefusedWithoutTheirBodies(t *testing.T) {
	_, address := start(t, generous, accept)
	for _, c := range []struct {
		request string
		want    int
	}{
		{"Content-Length: 10000000000\r\n\r\n", 413},
		{"Content-Length: 9000000\r\nExpect: 100-continue\r\n\r\n", 413},
		{"X-Long: " + strings.Repeat("x", maxHead), 431},
		{"Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400},
		{"Content-Encoding: gzip\r\nContent-Length: 12\r\n\r\nnot gzip at all", 400},
		{"Content-Encoding: br\r\nContent-Length: 1\r\n\r\nx", 415},
		{"\r\n", 401},
	} {
		require.Equal(t, c.want, begin(t, address, c.request)(), c.request[:min(len(c.request), 40)])
	}
}

func TestStalledUploadYieldsItsMemory(t *testing.T) {
	server, address := start(t, generous, accept)
	used := func(want int) func() bool {
		return func() bool {
			server.uploads.mu.Lock()
			defer server.uploads.mu.Unlock()
			return server.uploads.used == want
		}
	}
	var statuses []func() int
	for i := 1; i <= (minBudget-headroom)>>23; i++ {
		statuses = append(statuses, begin(t, address, fmt.Sprintf("Content-Length: %d\r\n\r\n%*s", 8<<20, smallBody+1, "")))
		require.Eventually(t, used(i<<23), time.Minute, time.Millisecond)
	}
	require.Equal(t, "200 RECEIVED", send(t, address, 500<<10).String())
	require.Equal(t, "200 RECEIVED", send(t, address, 7<<20).String())
	require.Equal(t, http.StatusTooManyRequests, statuses[0]())
	require.Eventually(t, used((len(statuses)-1)<<23), time.Minute, time.Millisecond)
}

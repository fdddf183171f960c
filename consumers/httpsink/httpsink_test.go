package httpsink_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/httpsink"
	"github.com/bridge/bridge/event"
)

const secret = "whsec_YnJpZGdlIHRlc3Qgc2VjcmV0IDAxMjM0NTY3"

type request struct {
	*http.Request
	body []byte
}

func serve(t *testing.T, endpoint http.HandlerFunc) string {
	server := httptest.NewServer(endpoint)
	t.Cleanup(server.Close)
	return server.URL
}

func newSink(tb testing.TB, config httpsink.Config) consumers.Handler {
	handle, err := httpsink.New(config)
	require.NoError(tb, err)
	return handle
}

// post returns what an endpoint receives. "HOST" in the URL stands for the endpoint.
func post(t *testing.T, config httpsink.Config, d *consumers.Delivery) request {
	received := make(chan request, 1)
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		received <- request{r, body}
	})
	config.URL = strings.Replace(config.URL, "HOST", strings.TrimPrefix(url, "http://"), 1)
	require.NoError(t, newSink(t, config)(t.Context(), d))
	return <-received
}

func TestRequestCarriesTheBodyAndTheFields(t *testing.T) {
	d := &consumers.Delivery{Consumer: "ledger", Attempt: 3, Stale: true, Replay: true, Event: event.Event{
		Source: "shop", ID: "a b\r\nX-Evil: 1", Type: "paid", ResourceType: "order", ResourceID: "é%",
		Merchant: "16", Environment: "PRODUCTION", Sequence: event.Sequence{Kind: event.Counter}, Body: []byte(` {"a": "😀"}`),
	}}
	got := post(t, httpsink.Config{URL: "http://app:p%40ss@HOST/in?k=v", Headers: map[string]string{"x-api-key": "key\n"}}, d)
	require.Equal(t, "POST /in?k=v", got.Method+" "+got.RequestURI)
	require.Equal(t, d.Body, got.body)
	require.Equal(t, http.Header{
		"Content-Type": {"application/json"}, "Content-Length": {"14"}, "User-Agent": {"bridge"},
		"Authorization": {"Basic YXBwOnBAc3M="}, "X-Api-Key": {"key"},
		"Bridge-Consumer": {"ledger"}, "Bridge-Source": {"shop"}, "Bridge-Id": {"a%20b%0D%0AX-Evil:%201"}, "Bridge-Key": {d.Key()},
		"Bridge-Type": {"paid"}, "Bridge-Resource-Type": {"order"}, "Bridge-Resource-Id": {"%C3%A9%25"}, "Bridge-Sequence": {"0"},
		"Bridge-Merchant": {"16"}, "Bridge-Environment": {"PRODUCTION"},
		"Bridge-Attempt": {"3"}, "Bridge-Stale": {"true"}, "Bridge-Replay": {"true"},
	}, got.Header)
}

func TestBodiesThatAreNotJSON(t *testing.T) {
	for body, contentType := range map[string]string{
		"To=%2B1&Body=hi": "application/x-www-form-urlencoded",
		"\xff\x00":        "application/octet-stream",
		"":                "application/octet-stream",
	} {
		got := post(t, httpsink.Config{URL: "http://HOST"}, &consumers.Delivery{Event: event.Event{Body: []byte(body)}})
		require.Equal(t, body, string(got.body))
		require.Equal(t, contentType, got.Header.Get("Content-Type"))
		for _, absent := range []string{"Bridge-Sequence", "Bridge-Stale", "Bridge-Replay", "Webhook-Signature"} {
			require.NotContains(t, got.Header, absent)
		}
	}
}

func TestOfficialLibraryVerifiesTheSignature(t *testing.T) {
	encoded, err := standardwebhooks.NewWebhook(secret)
	require.NoError(t, err)
	raw, err := standardwebhooks.NewWebhookRaw([]byte("any text!"))
	require.NoError(t, err)
	for secret, verifier := range map[string]*standardwebhooks.Webhook{secret + "\n": encoded, "any text!": raw} {
		config := httpsink.Config{URL: "http://HOST", Secret: secret}
		e := event.Event{Source: "shop", ID: "evt.1", Body: []byte(`{"n":1}`)}
		first := post(t, config, &consumers.Delivery{Event: e, Attempt: 1})
		require.NoError(t, verifier.Verify(first.body, first.Header))
		require.Error(t, verifier.Verify([]byte(`{"n":2}`), first.Header))

		e.Offset++
		again := post(t, config, &consumers.Delivery{Event: e, Attempt: 2, Replay: true, ReplayID: "order"})
		require.Equal(t, first.Header.Get("Webhook-Id"), again.Header.Get("Webhook-Id"))
		e.Source = "other"
		other := post(t, config, &consumers.Delivery{Event: e})
		require.NotEqual(t, first.Header.Get("Webhook-Id"), other.Header.Get("Webhook-Id"))
	}
}

func TestAnswers(t *testing.T) {
	for _, test := range []struct {
		status          int
		retryAfter      string
		done, permanent bool
		wait            time.Duration
	}{
		{status: 200, done: true},
		{status: 204, done: true},
		{status: 422, retryAfter: "60", permanent: true},
		{status: 302},
		{status: 307},
		{status: 400},
		{status: 410},
		{status: 500, retryAfter: "soon"},
		{status: 500, retryAfter: "-5"},
		{status: 429, retryAfter: "120", wait: 2 * time.Minute},
		{status: 503, retryAfter: time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), wait: time.Hour},
		{status: 503, retryAfter: "99999999999999999999", wait: httpsink.MaxRetryAfter},
	} {
		var requests atomic.Int32
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			w.Header().Set("Location", "/private")
			w.Header().Set("Retry-After", test.retryAfter)
			w.WriteHeader(test.status)
			_, _ = io.Copy(w, r.Body)
		})
		err := newSink(t, httpsink.Config{URL: url + "/private"})(t.Context(), &consumers.Delivery{Event: event.Event{Body: []byte("private")}})
		require.EqualValues(t, 1, requests.Load(), test)
		if test.done {
			require.NoError(t, err)
			continue
		}
		require.ErrorContains(t, err, fmt.Sprint(test.status))
		require.NotContains(t, err.Error(), "private")
		_, permanent := errors.AsType[*consumers.PermanentError](err)
		require.Equal(t, test.permanent, permanent, test)
		var wait time.Duration
		if later, ok := errors.AsType[*consumers.RetryAfterError](err); ok {
			wait = later.Delay
		}
		require.InDelta(t, test.wait, wait, float64(test.wait/10), test)
	}
}

func TestErrorsHoldNoSecret(t *testing.T) {
	url := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	url = strings.Replace(url, "//", "//private:private@", 1) + "/private?token=private"
	errs := []error{newSink(t, httpsink.Config{URL: url})(t.Context(), &consumers.Delivery{})}
	for _, config := range []httpsink.Config{
		{URL: "http://private:private@host:port/"},
		{URL: "ftp://private"},
		{URL: "/private"},
		{URL: url, Secret: "whsec_private!"},
		{URL: url, Headers: map[string]string{"Authorization": "private\nprivate"}},
		{URL: url, Headers: map[string]string{"bridge-stale": "private"}},
		{URL: url, Headers: map[string]string{"a b": "private"}},
	} {
		_, err := httpsink.New(config)
		errs = append(errs, err)
	}
	for i, err := range errs {
		require.Error(t, err, i)
		require.NotContains(t, err.Error(), "private")
	}
}

func TestCancelEndsTheRequest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	require.ErrorIs(t, newSink(t, httpsink.Config{URL: url})(ctx, &consumers.Delivery{}), context.Canceled)
}

func TestSuccessNeedsNoEndOfTheAnswer(t *testing.T) {
	t.Parallel()
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	require.NoError(t, newSink(t, httpsink.Config{URL: url})(t.Context(), &consumers.Delivery{}))
}

func TestEveryWorkerKeepsItsConnection(t *testing.T) {
	const workers, rounds = 32, 5
	var connections atomic.Int32
	var together sync.WaitGroup
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		together.Done()
		together.Wait()
		_, _ = io.WriteString(w, "ok")
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()

	handle := newSink(t, httpsink.Config{URL: server.URL})
	for range rounds {
		together.Add(workers)
		var round errgroup.Group
		for range workers {
			round.Go(func() error { return handle(t.Context(), &consumers.Delivery{}) })
		}
		require.NoError(t, round.Wait())
	}
	require.Less(t, connections.Load(), int32(2*workers))
}

package ingress_test

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/bridgetest"
	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/event"
)

type (
	funds        = standin.FundsEvent
	subscription = standin.SubscriptionEvent
)

func post(t *testing.T, url string, header http.Header, body []byte) standin.Answer {
	t.Helper()
	answer, err := standin.Post(t.Context(), url, header, body)
	require.NoError(t, err)
	return answer
}

func nested(depth int) []byte {
	return subscription{Data: []byte(strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1))}.Body()
}

func TestTableOfAnswers(t *testing.T) {
	t.Parallel()
	b := bridgetest.NewWith(t, bridgetest.Options{Sources: "lenient: {sender: 6mm, secrets: s, merchant: 16, on_conflict: ignore}"})
	const sixmm, confirmo = bridgetest.Funds, bridgetest.Subscriptions
	events, held := 0, 0
	for _, step := range []struct {
		name, source string
		body         []byte
		want         string
		kept         event.Reason
	}{
		{"new", sixmm, funds{OrderID: 1}.Body(), "200 RECEIVED", ""},
		{"failed transfer", sixmm, funds{OrderID: 1, TargetStatus: "FAILED"}.Body(), "200 RECEIVED", ""},
		{"retry", sixmm, funds{OrderID: 1}.Body(), "200 DUPLICATE", ""},
		{"conflict rejected", sixmm, funds{OrderID: 1, Amount: "2"}.Body(), "409 CONFLICT", event.Conflict},
		{"the same conflict", sixmm, funds{OrderID: 1, Amount: "2"}.Body(), "409 CONFLICT", ""},
		{"other source", "lenient", funds{OrderID: 1}.Body(), "200 RECEIVED", ""},
		{"conflict ignored", "lenient", funds{OrderID: 1, Amount: "2"}.Body(), "200 DUPLICATE", ""},
		{"sequence 7", confirmo, subscription{ID: "a", Sequence: 7}.Body(), "200 RECEIVED", ""},
		{"stale", confirmo, subscription{ID: "b", Sequence: 0}.Body(), "200 RECEIVED", ""},
		{"conflict recorded", confirmo, subscription{ID: "a", Sequence: 8}.Body(), "200 DUPLICATE", event.Conflict},
		{"warning", sixmm, standin.WarningEvent{NotificationID: 1, Event: "LIQUIDATION_WARNING"}.Body(), "200 RECEIVED", ""},
		{"unknown type", sixmm, funds{OrderID: 2, Event: "transfer.new"}.Body(), "200 QUARANTINED", event.UnknownEvent},
		{"other merchant", sixmm, funds{OrderID: 3, AgentID: 17}.Body(), "403 WRONG_SCOPE", event.WrongScope},
		{"other environment", sixmm, funds{OrderID: 4, Environment: "SIMULATED"}.Body(), "403 WRONG_SCOPE", event.WrongScope},
		{"not JSON", sixmm, []byte("{"), "400 MALFORMED", event.Malformed},
		{"empty", sixmm, nil, "400 MALFORMED", event.Malformed},
		{"no identity", confirmo, []byte(`{"type":"x"}`), "400 MALFORMED", event.Malformed},
		{"id at the limit", confirmo, subscription{ID: strings.Repeat("x", 5<<10)}.Body(), "200 RECEIVED", ""},
		{"id over the limit", confirmo, subscription{ID: strings.Repeat("x", 5<<10+1)}.Body(), "400 MALFORMED", event.Malformed},
		{"nesting at the limit", confirmo, nested(1000), "200 RECEIVED", ""},
		{"nesting over the limit", confirmo, nested(1001), "400 MALFORMED", event.Malformed},
	} {
		answer := b.Send(step.source, step.body)
		require.Equal(t, step.want, answer.String(), step.name)
		require.Equal(t, answer.Status != http.StatusOK, answer.Message != "", step.name)
		if answer.Result == "RECEIVED" {
			events++
		}
		if step.kept != "" {
			held++
			last := b.Quarantined()[held-1]
			require.Equal(t, step.kept, last.Reason, step.name)
			require.Equal(t, string(step.body), string(last.Body), step.name)
		}
		require.Len(t, b.Events(), events, step.name)
		require.Len(t, b.Quarantined(), held, step.name)
	}
}

func TestRefusalsKeepNothing(t *testing.T) {
	t.Parallel()
	b := bridgetest.New(t)
	url, body, now := b.URL(bridgetest.Funds), funds{OrderID: 1}.Body(), time.Now()
	require.Equal(t, "404 NOT_FOUND", post(t, url+"/x", b.SixMM.Sign(body, now), body).String())
	require.Equal(t, "401 INVALID_SIGNATURE", post(t, url, http.Header{}, body).String())
	require.Equal(t, "401 INVALID_SIGNATURE", post(t, url, standin.SixMM{Secret: "x"}.Sign(body, now.Add(-time.Hour)), body).String())
	require.Equal(t, "408 STALE_TIMESTAMP", post(t, url, b.SixMM.Sign(body, now.Add(-6*time.Minute)), body).String())
	require.Equal(t, "408 STALE_TIMESTAMP", post(t, url, b.SixMM.Sign(body, now.Add(7*time.Minute)), body).String())
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusMethodNotAllowed, response.StatusCode)
	require.Empty(t, b.Events())
	require.Empty(t, b.Quarantined())
	require.Equal(t, "200 RECEIVED", post(t, url+"/", b.SixMM.Sign(body, now), body).String())
}

func TestUnknownKeyIsRetriedWhileTheKeyServerIsDown(t *testing.T) {
	t.Parallel()
	b := bridgetest.New(t)
	require.Equal(t, "200 RECEIVED", b.Send(bridgetest.Subscriptions, subscription{}.Body()).String())
	b.Confirmo.SetDown(true)
	require.Equal(t, "200 RECEIVED", b.Send(bridgetest.Subscriptions, subscription{}.Body()).String())
	b.Confirmo.Rotate()
	answer := b.Send(bridgetest.Subscriptions, subscription{}.Body())
	require.Equal(t, "503 FAILED", answer.String())
	require.NotEmpty(t, answer.Header.Get("Retry-After"))
	b.Confirmo.SetDown(false)
	require.Equal(t, "200 RECEIVED", b.Send(bridgetest.Subscriptions, subscription{}.Body()).String())
}

func TestBodiesAndResourcesComeBackWhole(t *testing.T) {
	t.Parallel()
	b := bridgetest.New(t)
	resources := []string{"a b", "a.b", "a_b", "a..b", "*", ">", "é", "a\r\nb", strings.Repeat("x", 5000)}
	var bodies [][]byte
	for _, id := range resources {
		bodies = append(bodies, subscription{ResourceID: id, Data: []byte(`["😀","\ud83d\ude00"]`)}.Body())
		require.Equal(t, "200 RECEIVED", b.Send(bridgetest.Subscriptions, bodies[len(bodies)-1]).String())
	}
	events := b.Events()
	require.Len(t, events, len(resources))
	for i, e := range events {
		require.Equal(t, resources[i], e.ResourceID)
		require.Equal(t, bodies[i], e.Body)
	}
}

func compress(t *testing.T, body []byte) []byte {
	var packed bytes.Buffer
	w, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	require.NoError(t, err)
	_, err = w.Write(body)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.Bytes()
}

func TestEachFramingAtEachSize(t *testing.T) {
	t.Parallel()
	b := bridgetest.New(t)
	id := uint64(100)
	for _, framing := range []string{"length", "chunked", "gzip", "chunked gzip"} {
		for _, size := range []int{1 << 10, 32 << 10, 32<<10 + 1, 8 << 20, 8<<20 + 1} {
			id++
			body := funds{OrderID: id, FailReason: strings.Repeat("x", size-len(funds{OrderID: id}.Body()))}.Body()
			header, wire := b.SixMM.Sign(body, time.Now()), body
			header.Set("X-Agent-Signature", strings.ToUpper(header.Get("X-Agent-Signature")))
			header.Set("X-Padding", strings.Repeat("p", 16<<10))
			if strings.Contains(framing, "gzip") {
				header.Set("Content-Encoding", "GZIP")
				wire = compress(t, body)
			}
			request, err := http.NewRequest(http.MethodPost, b.URL(bridgetest.Funds), bytes.NewReader(wire))
			require.NoError(t, err)
			if request.Header = header; strings.Contains(framing, "chunked") {
				request.ContentLength = -1
			}
			response, err := http.DefaultClient.Do(request)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			if size > 8<<20 {
				require.Equal(t, http.StatusRequestEntityTooLarge, response.StatusCode, framing)
				continue
			}
			require.Equal(t, http.StatusOK, response.StatusCode, framing)
			info, err := b.Store().Info(t.Context())
			require.NoError(t, err)
			stored, err := b.Store().Event(t.Context(), info.State.LastSeq)
			require.NoError(t, err)
			require.True(t, bytes.Equal(body, stored.Body), framing)
		}
	}
}

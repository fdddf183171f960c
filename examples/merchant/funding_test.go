package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/senders/sixmm"
)

// walletStandIn plays 6MM's queryWalletTransfer.
type walletStandIn struct {
	client agentAPI

	mu      sync.Mutex
	answers map[string]walletAnswer // by environment and order
	queries map[string]int          // by order
}

func newWalletStandIn(t *testing.T) *walletStandIn {
	w := &walletStandIn{answers: map[string]walletAnswer{}, queries: map[string]int{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/agent/wallet-transfer-status", func(out http.ResponseWriter, r *http.Request) {
		var fields map[string]json.RawMessage
		_ = json.NewDecoder(r.Body).Decode(&fields)
		_ = json.NewEncoder(out).Encode(w.answer(fields))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	w.client = agentAPI{url: server.URL, agentCode: "SHOP", secret: "api secret"}
	return w
}

func (w *walletStandIn) answer(fields map[string]json.RawMessage) walletAnswer {
	text := func(name string) string { return strings.Trim(string(fields[name]), `"`) }
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if name != "sign" {
			pairs = append(pairs, name+"="+text(name))
		}
	}
	mac := hmac.New(sha256.New, []byte("api secret"))
	mac.Write([]byte(strings.Join(pairs, "&")))
	if fmt.Sprintf("%x", mac.Sum(nil)) != text("sign") {
		return walletAnswer{Code: 6001}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queries[text("agentOrderNo")]++
	if answer, found := w.answers[text("environment")+text("agentOrderNo")]; found {
		return answer
	}
	return walletAnswer{Code: 6109}
}

func (w *walletStandIn) set(no, environment string, code int, status sixmm.Status, amount sixmm.Decimal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answers[environment+no] = walletAnswer{
		Code: code, Status: status, OrderNo: no, Environment: environment,
		AgentUserID: "u1", Direction: "FUNDING_TO_PARTNER", Currency: "USDT", Amount: amount,
	}
}

func (s *shop) waitForQueries(no string, count int) {
	require.Eventually(s.t, func() bool {
		s.api.mu.Lock()
		defer s.api.mu.Unlock()
		return s.api.queries[no] >= count
	}, time.Minute, 5*time.Millisecond)
}

func (s *shop) waitForRows(columns, table string, want ...string) {
	require.EventuallyWithT(s.t, func(t *assert.CollectT) { assert.Equal(t, want, s.rows(columns, table)) }, time.Minute, 5*time.Millisecond)
}

func TestFundingIsCreditedByItsStatusAlone(t *testing.T) {
	s := newShop(t)
	s.api.set("f", sixmm.Production, 0, "PROCESSING", "10")
	s.order("f", "FUNDING_TO_PARTNER", sixmm.Production)
	s.transfer(1, "f", sixmm.Success, func(t *sixmm.Transfer) { t.Direction = "FUNDING_TO_PARTNER" })
	s.finished("funds")
	s.waitForQueries("f", 3)
	s.stop()
	require.Empty(t, s.rows("order_no", "ledger"))

	s.api.set("f", sixmm.Production, 0, sixmm.Success, "10")
	s.start(time.Hour)
	s.finished("funding")
	require.Equal(t, []string{"PRODUCTION funding -1000000000", "PRODUCTION wallet 1000000000"}, s.rows("environment, account, units", "balances"))
}

func TestFundingThatDoesNotSucceedMovesNothing(t *testing.T) {
	s := newShop(t)
	s.api.set("failed", sixmm.Simulated, 0, sixmm.Failed, "10")
	s.api.set("short", sixmm.Simulated, 0, sixmm.Success, "9")
	s.api.set("broken", sixmm.Simulated, 6902, sixmm.Success, "10")
	s.api.set("stuck", sixmm.Simulated, 0, "", "10")
	for _, no := range []string{"failed", "short", "broken", "stuck"} {
		s.order(no, "FUNDING_TO_PARTNER", sixmm.Simulated)
		s.waitForQueries(no, 1)
	}
	s.waitForRows("order_no, reason", "reviews", "short amount differs from the local order")

	s.stop()
	s.start(0)
	s.finished("funding")
	require.Equal(t, []string{"broken", "short", "stuck"}, s.rows("order_no", "reviews"))
	require.Equal(t, []string{"broken PENDING", "failed FAILED", "short PENDING", "stuck PENDING"}, s.rows("order_no, status", "orders"))
	require.Empty(t, s.rows("order_no", "ledger"))
}

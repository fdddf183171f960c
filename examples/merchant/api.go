package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/bridge/bridge/senders/sixmm"
)

// agentAPI is the one call to 6MM's Agent API that this program needs.
type agentAPI struct{ url, agentCode, secret string }

type walletQuery struct {
	AgentCode    string `json:"agentCode"`
	AgentOrderNo string `json:"agentOrderNo"`
	Environment  string `json:"environment"`
	Nonce        string `json:"nonce"`
	Timestamp    int64  `json:"timestamp"`
	Sign         string `json:"sign"`
}

type walletAnswer struct {
	// Code 0 says that the query worked. Only Status says what the money did.
	Code        int             `json:"code"`
	Status      sixmm.Status    `json:"status"`
	OrderNo     string          `json:"orderNo"`
	Environment string          `json:"environment"`
	AgentUserID string          `json:"agentUserId"`
	Direction   sixmm.Direction `json:"direction"`
	Currency    string          `json:"currency"`
	Amount      sixmm.Decimal   `json:"amount"`
}

// queryWalletTransfer asks about a funding order, in the environment that it was placed in.
func (api agentAPI) queryWalletTransfer(ctx context.Context, orderNo, environment string) (report, error) {
	q := walletQuery{AgentCode: api.agentCode, AgentOrderNo: orderNo, Environment: environment, Nonce: rand.Text(), Timestamp: time.Now().Unix()}
	// 6MM signs the fields in the order of their names.
	mac := hmac.New(sha256.New, []byte(api.secret))
	fmt.Fprintf(mac, "agentCode=%s&agentOrderNo=%s&environment=%s&nonce=%s&timestamp=%d", q.AgentCode, q.AgentOrderNo, q.Environment, q.Nonce, q.Timestamp)
	q.Sign = hex.EncodeToString(mac.Sum(nil))

	a, err := api.post(ctx, q)
	if err != nil {
		return report{}, fmt.Errorf("query wallet transfer: %w", err)
	}
	return report{
		orderNo: a.OrderNo, environment: cmp.Or(a.Environment, sixmm.Production), user: a.AgentUserID,
		direction: a.Direction, currency: a.Currency, amount: a.Amount, status: a.Status,
	}, nil
}

func (api agentAPI) post(ctx context.Context, q walletQuery) (answer walletAnswer, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	body, err := json.Marshal(q)
	if err != nil {
		return answer, err
	}
	url := strings.TrimSuffix(api.url, "/") + "/v1/agent/wallet-transfer-status"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("6MM answered %s", response.Status)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&answer); err != nil {
		return answer, err
	}
	if answer.Code != 0 {
		return answer, fmt.Errorf("6MM answered code %d", answer.Code)
	}
	return answer, nil
}

package standin

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strconv"
	"time"
)

// Merchant is the 6MM merchant in a body that names no other.
const Merchant = 16

// SixMM signs as 6MM does.
type SixMM struct{ Secret string }

// Sign implements [Signer].
func (s SixMM) Sign(body []byte, at time.Time) http.Header {
	stamp, nonce := strconv.FormatInt(at.Unix(), 10), rand.Text()
	mac := hmac.New(sha256.New, []byte(s.Secret))
	mac.Write([]byte(stamp + nonce))
	mac.Write(body)
	return http.Header{
		"Content-Type":      {"application/json"},
		"X-Agent-Timestamp": {stamp},
		"X-Agent-Nonce":     {nonce},
		"X-Agent-Signature": {hex.EncodeToString(mac.Sum(nil))},
	}
}

// FundsEvent is a 6MM funds event. Body fills in what is left out, to make a
// successful transfer in production.
type FundsEvent struct {
	Event        string `json:"event"`
	Environment  string `json:"environment"`
	AgentID      int64  `json:"agentId"`
	OrderType    string `json:"orderType"`
	OrderID      uint64 `json:"orderId"`
	TargetStatus string `json:"targetStatus"`
	AgentUserID  string `json:"agentUserId"`
	Currency     string `json:"currency"`
	Amount       string `json:"amount"`
	// FailReason is free text, which also serves to give a body any size.
	FailReason string `json:"failReason"`
}

// Body returns the event in JSON.
func (e FundsEvent) Body() []byte {
	e.Event = cmp.Or(e.Event, "transfer.completed")
	e.Environment = cmp.Or(e.Environment, "PRODUCTION")
	e.AgentID = cmp.Or(e.AgentID, Merchant)
	e.OrderType = cmp.Or(e.OrderType, "transfer")
	e.TargetStatus = cmp.Or(e.TargetStatus, "SUCCESS")
	e.AgentUserID = cmp.Or(e.AgentUserID, "user-1")
	e.Currency = cmp.Or(e.Currency, "USDT")
	e.Amount = cmp.Or(e.Amount, "10.00")
	return mustJSON(e)
}

// WarningEvent is a 6MM liquidation warning. Body fills in what is left out.
type WarningEvent struct {
	Event          string `json:"event"`
	Environment    string `json:"environment"`
	AgentID        int64  `json:"agentId,string"`
	NotificationID uint64 `json:"notificationId,string"`
	EventType      string `json:"eventType"`
	Severity       string `json:"severity"`
	AgentUserID    string `json:"agentUserId"`
	OccurredAt     int64  `json:"occurredAt"`
}

// Body returns the event in JSON.
func (e WarningEvent) Body() []byte {
	e.Event = cmp.Or(e.Event, "liquidation.warning")
	e.Environment = cmp.Or(e.Environment, "PRODUCTION")
	e.AgentID = cmp.Or(e.AgentID, Merchant)
	e.EventType = cmp.Or(e.EventType, "FIRST")
	e.Severity = cmp.Or(e.Severity, "NORMAL")
	e.AgentUserID = cmp.Or(e.AgentUserID, "user-1")
	e.OccurredAt = cmp.Or(e.OccurredAt, sampleTime.UnixMilli())
	return mustJSON(e)
}

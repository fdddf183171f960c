// Package sixmm has the types that a handler decodes 6MM's webhooks into: the
// three funds events into a [Transfer], and a liquidation warning into a [Warning].
//
// Ids are [json.Number] where 6MM sends them as numbers, and amounts are
// [Decimal], so that neither passes through a float.
package sixmm

import (
	"encoding/json"
	"time"
)

// The four event types.
const (
	// TransferCompleted says that a transfer reached a final [Status], which
	// need not be success. It comes again if the transfer is later reversed.
	TransferCompleted = "transfer.completed"
	// ReverseCompleted says that a reversal order succeeded or failed.
	ReverseCompleted = "reverse.completed"
	// TransferDead says that 6MM could not find out how a transfer ended. It is
	// not a failure: a person must look.
	TransferDead = "transfer.dead"
	// LiquidationWarning says that a user's position is at risk.
	LiquidationWarning = "liquidation.warning"
)

// The two environments.
const (
	Production = "PRODUCTION"
	Simulated  = "SIMULATED"
)

// Status is the final state of an order.
type Status string

// Only Success moved money, and Reversed moves it back.
const (
	Success  Status = "SUCCESS"
	Failed   Status = "FAILED"
	Reversed Status = "REVERSED"
	Dead     Status = "DEAD"
)

// Direction says which way a transfer moves money.
type Direction string

const (
	// In moves money from the merchant to the user's contract account at 6MM.
	In Direction = "IN"
	// Out moves money from the user's contract account to the merchant.
	Out Direction = "OUT"
)

// Party says whose event it is.
type Party struct {
	// Environment is empty in some older events, which means [Production]. The
	// delivery's own Environment has that filled in.
	Environment string      `json:"environment,omitempty"`
	AgentID     json.Number `json:"agentId"`
	AgentCode   string      `json:"agentCode"`
	// AgentUserID is the merchant's id for the user, and PlatformUserID is 6MM's.
	AgentUserID    string `json:"agentUserId"`
	PlatformUserID string `json:"platformUserId"`
}

// Transfer is the body of [TransferCompleted], [ReverseCompleted] and [TransferDead].
type Transfer struct {
	Event string `json:"event"`
	Party
	OrderType string `json:"orderType"`
	// OrderID is 6MM's id for the order, and OrderNo is the merchant's.
	OrderID       json.Number `json:"orderId"`
	OrderNo       string      `json:"orderNo"`
	TargetStatus  Status      `json:"targetStatus"`
	Currency      string      `json:"currency"`
	Amount        Decimal     `json:"amount"`
	Direction     Direction   `json:"direction"`
	TransferMode  string      `json:"transferMode"`
	RejectCode    int64       `json:"rejectCode"`
	RejectMessage string      `json:"rejectMessage"`
	FailReason    string      `json:"failReason"`
	CompletedAt   time.Time   `json:"completedAt"`
	// TS is in Unix seconds.
	TS int64 `json:"ts"`
}

// WarningType is a warning's place in an episode of risk.
type WarningType string

// Each of the three is a notification of its own: never merge them.
const (
	First    WarningType = "FIRST"
	Upgrade  WarningType = "UPGRADE"
	Reminder WarningType = "REMINDER"
)

// Warning is the body of a [LiquidationWarning].
type Warning struct {
	// Event is "LIQUIDATION_WARNING" in older warnings. The delivery's Type is
	// always [LiquidationWarning].
	Event string `json:"event"`
	Party
	NotificationID json.Number `json:"notificationId"`
	EventType      WarningType `json:"eventType"`
	// Severity is "NORMAL" or "HIGH".
	Severity string `json:"severity"`
	// OccurredAt is in Unix milliseconds.
	OccurredAt int64    `json:"occurredAt"`
	Object     Position `json:"object"`
	Episode    string   `json:"episode"`
	// StateVersion and ConfigVersion do not order warnings: drop none by them.
	StateVersion  string  `json:"stateVersion"`
	ConfigVersion string  `json:"configVersion"`
	RiskRatio     Decimal `json:"riskRatio"`
	// MinLargePositionValue is the ratio at which a normal warning is sent.
	MinLargePositionValue        Decimal `json:"minLargePositionValue"`
	LiquidationHighRiskThreshold Decimal `json:"liquidationHighRiskThreshold"`
}

// Position is what is at risk.
type Position struct {
	// Type is "ISOLATED" for one position, or "CROSS" for the whole account, in
	// which case the other fields are empty.
	Type       string `json:"type"`
	Symbol     string `json:"symbol"`
	Side       string `json:"side"`
	PositionID string `json:"positionId"`
}

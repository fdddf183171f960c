package sixmm_test

import (
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders/sixmm"
)

const party = `"environment": "SIMULATED", "agentCode": "SHOP", "agentUserId": "u1", "platformUserId": "77"`

var wantParty = sixmm.Party{Environment: sixmm.Simulated, AgentID: "16", AgentCode: "SHOP", AgentUserID: "u1", PlatformUserID: "77"}

func TestTransferKeepsEveryDigit(t *testing.T) {
	var got sixmm.Transfer
	err := event.Event{Body: []byte(`{"agentId": 16, ` + party + `,
		"event": "transfer.completed", "orderType": "transfer", "orderId": 1152921506151679043, "orderNo": "o1",
		"targetStatus": "FAILED", "currency": "USDT", "amount": "92233720368.54775807", "direction": "OUT",
		"transferMode": "FIXED_AMOUNT", "rejectCode": 7, "rejectMessage": "no", "failReason": "margin",
		"completedAt": "2026-03-01T09:30:00Z", "ts": 1772357400}`)}.Decode(&got)
	require.NoError(t, err)
	require.Equal(t, sixmm.Transfer{
		Event: sixmm.TransferCompleted, Party: wantParty, OrderType: "transfer", OrderID: "1152921506151679043", OrderNo: "o1",
		TargetStatus: sixmm.Failed, Currency: "USDT", Amount: "92233720368.54775807", Direction: sixmm.Out,
		TransferMode: "FIXED_AMOUNT", RejectCode: 7, RejectMessage: "no", FailReason: "margin",
		CompletedAt: time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC), TS: 1772357400,
	}, got)
}

func TestWarningQuotesItsIDs(t *testing.T) {
	var got sixmm.Warning
	err := event.Event{Body: []byte(`{"agentId": "16", ` + party + `,
		"event": "liquidation.warning", "notificationId": "9007199254740993", "eventType": "UPGRADE", "severity": "HIGH",
		"occurredAt": 1772357400123, "object": {"type": "ISOLATED", "symbol": "BTCUSDT", "side": "LONG", "positionId": "5"},
		"episode": "2", "stateVersion": "4", "configVersion": "1",
		"riskRatio": "0.51000000", "minLargePositionValue": "0.25", "liquidationHighRiskThreshold": "0.5"}`)}.Decode(&got)
	require.NoError(t, err)
	require.Equal(t, sixmm.Warning{
		Event: sixmm.LiquidationWarning, Party: wantParty, NotificationID: "9007199254740993", EventType: sixmm.Upgrade, Severity: "HIGH",
		OccurredAt: 1772357400123, Object: sixmm.Position{Type: "ISOLATED", Symbol: "BTCUSDT", Side: "LONG", PositionID: "5"},
		Episode: "2", StateVersion: "4", ConfigVersion: "1",
		RiskRatio: "0.51000000", MinLargePositionValue: "0.25", LiquidationHighRiskThreshold: "0.5",
	}, got)
}

func TestUnitsAreExactOrAnError(t *testing.T) {
	for _, bad := range []sixmm.Decimal{"", "1e2", "1.", ".5", "+1", "1/2", " 1", "1\n"} {
		_, err := bad.Units(8)
		require.ErrorContains(t, err, "not a decimal number", bad)
	}
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`-?[0-9]{1,13}(\.[0-9]{1,10})?`).Draw(t, "text")
		want, _ := new(big.Rat).SetString(text)
		want.Mul(want, big.NewRat(1e8, 1))
		got, err := sixmm.Decimal(text).Units(8)
		if !want.IsInt() || !want.Num().IsInt64() {
			require.Error(t, err)
			return
		}
		require.NoError(t, err)
		require.Equal(t, want.Num().Int64(), got)
	})
}

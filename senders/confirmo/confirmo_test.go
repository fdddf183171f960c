package confirmo_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders/confirmo"
)

func TestEnvelopeKeepsEveryDigit(t *testing.T) {
	for _, amount := range []string{`0.100000000000000001`, `"0.100000000000000001"`} {
		var got confirmo.Envelope[confirmo.Payment]
		err := event.Event{Body: []byte(`{
			"id": "evt_1", "type": "subscription.payment.succeeded", "timestamp": "2026-03-01T09:30:00Z",
			"sequence": 9007199254740993, "resourceType": "subscription", "resourceId": "sub_1",
			"data": {"id": "pay_1", "cycleNumber": 2, "amount": ` + amount + `}}`)}.Decode(&got)
		require.NoError(t, err)
		require.Equal(t, confirmo.Envelope[confirmo.Payment]{
			ID: "evt_1", Type: confirmo.PaymentSucceeded, Timestamp: time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC),
			Sequence: 9007199254740993, ResourceType: "subscription", ResourceID: "sub_1",
			Data: confirmo.Payment{ID: "pay_1", CycleNumber: 2, Amount: "0.100000000000000001"},
		}, got)
	}
}

func TestSubscriptionWithoutNextPayment(t *testing.T) {
	var got confirmo.Envelope[confirmo.Subscription]
	err := event.Event{Body: []byte(
		`{"data": {"id": "sub_1", "amount": 9.90, "cycleNumber": 3, "nextPaymentDate": null, "endsAt": 1800000000}}`)}.Decode(&got)
	require.NoError(t, err)
	require.Equal(t, confirmo.Subscription{ID: "sub_1", Amount: "9.90", CycleNumber: 3, EndsAt: 1800000000}, got.Data)
}

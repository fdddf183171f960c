package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/internal/sandbox"
)

// traffic sends a mix of good, repeated and bad requests until ctx ends.
func traffic(ctx context.Context, box *sandbox.Sandbox) error {
	last := randomScene(100)
	for n := uint64(101); ; n++ {
		if rand.N(8) > 0 { // otherwise a retry
			last = randomScene(n)
		}
		if _, err := last.send(ctx, box); err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(rand.N(300 * time.Millisecond)):
		}
	}
}

func randomScene(n uint64) scene {
	transfer := standin.FundsEvent{OrderID: 1<<60 + n, Amount: fmt.Sprintf("%d.00", 5+rand.N(500)), AgentUserID: fmt.Sprint("user-", rand.N(50))}
	switch roll := rand.N(100); {
	case roll < 50:
		kinds := []string{"activated", "payment.succeeded", "payment.succeeded", "payment.failed", "past_due", "resumed"}
		return scene{source: sandbox.Subscriptions, body: standin.SubscriptionEvent{
			Type: "subscription." + kinds[rand.N(len(kinds))], ResourceID: fmt.Sprint("sub_", 2+rand.N(20)),
			Sequence: int64(n) - rand.Int64N(30), Timestamp: time.Now().UTC().Truncate(time.Second), // some come late
		}.Body()}
	case roll < 55:
		return scene{source: sandbox.Funds, body: standin.WarningEvent{NotificationID: n}.Body()}
	case roll < 59:
		return scene{source: sandbox.Funds, body: transfer.Body(), signer: standin.SixMM{Secret: "a guess"}}
	case roll < 60:
		transfer.Environment = "SIMULATED"
	}
	return scene{source: sandbox.Funds, body: transfer.Body()}
}

// Package confirmo has the types that a handler decodes Confirmo's subscription
// webhooks into.
//
//	var e confirmo.Envelope[confirmo.Payment]
//	err := delivery.Decode(&e)
package confirmo

import (
	"encoding/json"
	"time"
)

// The known event types. Confirmo may add others. The two payment events carry
// a [Payment], and the rest a [Subscription].
const (
	SubscriptionCreated   = "subscription.created"
	SubscriptionActivated = "subscription.activated"
	SubscriptionPastDue   = "subscription.past_due"
	SubscriptionResumed   = "subscription.resumed"
	SubscriptionCanceled  = "subscription.canceled"
	SubscriptionExpired   = "subscription.expired"
	PaymentSucceeded      = "subscription.payment.succeeded"
	PaymentFailed         = "subscription.payment.failed"
)

// Envelope is the body of every webhook. T is [Subscription], [Payment],
// [json.RawMessage] or a struct of your own; give amounts the type
// [json.Number], which keeps their digits.
type Envelope[T any] struct {
	// ID stays the same on a retry and changes on a replay.
	ID   string `json:"id"`
	Type string `json:"type"`
	// Timestamp is when the event happened, not when it was sent.
	Timestamp time.Time `json:"timestamp"`
	// Sequence rises, with gaps, over the events of one resource.
	Sequence int64 `json:"sequence"`
	// ResourceType and ResourceID name the subscription, for a payment too.
	ResourceType string `json:"resourceType"`
	ResourceID   string `json:"resourceId"`
	Data         T      `json:"data"`
}

// Subscription holds the main fields of Confirmo's subscription object.
type Subscription struct {
	ID     string      `json:"id"`
	Amount json.Number `json:"amount,omitempty"`
	// CycleNumber counts billing periods from 1.
	CycleNumber int `json:"cycleNumber"`
	// NextPaymentDate and EndsAt are Unix seconds, or 0 if there is no such date.
	NextPaymentDate int64 `json:"nextPaymentDate,omitempty"`
	EndsAt          int64 `json:"endsAt,omitempty"`
}

// Payment holds the main fields of one charge. A field that Confirmo leaves out is zero.
type Payment struct {
	ID          string      `json:"id"`
	Amount      json.Number `json:"amount,omitempty"`
	CycleNumber int         `json:"cycleNumber,omitempty"`
}

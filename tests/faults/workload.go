//go:build linux

package main

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/tests/faults/history"
)

const (
	// activeSubscriptions are few, so that each often has several events waiting.
	activeSubscriptions = 48
	// shuffleWindow is about how far a request may be overtaken.
	shuffleWindow = 64
	// memory is how many old requests may come again, long after.
	memory = 4096

	failingPrefix = "sub_failing_"
	replaySuffix  = "_replay"
)

// request is what a sender wants to deliver.
type request struct {
	history.Event
	kind history.Kind
	body []byte
}

// workload makes the requests of both senders, with duplicates, replays,
// conflicts, reordering, and a few that are forged or unusable.
type workload struct {
	random        *rand.Rand
	count         uint64
	subscriptions [activeSubscriptions]standin.SubscriptionEvent // the last event of each
	window, old   []request
}

// next returns a request that was made a little while ago.
func (w *workload) next() request {
	for len(w.window) < shuffleWindow {
		w.window = append(w.window, w.make()...)
	}
	i, last := w.random.IntN(len(w.window)), len(w.window)-1
	r := w.window[i]
	w.window[i], w.window = w.window[last], w.window[:last]
	if len(w.old) < memory {
		w.old = append(w.old, r)
	} else if w.random.IntN(16) == 0 {
		w.old[w.random.IntN(memory)] = r
	}
	return r
}

func (w *workload) make() []request {
	w.count++
	var made []request
	switch percent := w.random.IntN(100); {
	case percent < 5 && len(w.old) > 0:
		made = []request{w.old[w.random.IntN(len(w.old))]}
	case percent < 50:
		made = w.subscriptionEvent()
	case percent < 53:
		made = []request{warning(w.count)}
	default:
		made = w.fundsEvent()
	}
	if w.random.IntN(10) == 0 {
		made = append(made, made[0])
	}
	return made
}

func (w *workload) subscriptionEvent() []request {
	e := &w.subscriptions[w.random.IntN(activeSubscriptions)]
	if e.Sequence += 1 + w.random.Int64N(3); e.ID == "" || w.random.IntN(30) == 0 {
		e.ResourceID, e.Sequence = fmt.Sprint("sub_", w.count), 0
	}
	e.ID, e.Type = fmt.Sprint("evt_", w.count), "subscription.activated"
	if w.random.IntN(3) == 0 {
		e.Type = "subscription.payment.succeeded"
	}
	other, kind := *e, history.Genuine
	switch mille := w.random.IntN(1000); {
	case mille < 50:
		other.ID += replaySuffix
	case mille < 55:
		other.Data = []byte(`{"conflicts":true}`)
	case mille < 57:
		other.ID, other.Sequence, kind = other.ID+"_forged", other.Sequence+1000, history.Forged
	default:
		return []request{subscription(*e, kind)}
	}
	return []request{subscription(*e, history.Genuine), subscription(other, kind)}
}

func (w *workload) fundsEvent() []request {
	e := standin.FundsEvent{Event: "transfer.completed", OrderID: w.count, TargetStatus: "SUCCESS"}
	other, kind := e, history.Genuine
	switch mille := w.random.IntN(1000); {
	case mille < 100:
		other.TargetStatus = "REVERSED"
	case mille < 105:
		other.Amount = "99.00"
	case mille < 107:
		other.Amount, kind = "1000000.00", history.Forged
	case mille < 109:
		other.Event, kind = "transfer.unheard_of", history.Unusable
	case mille < 111:
		other.Environment, kind = "SIMULATED", history.Unusable
	case mille < 113:
		cutShort := transfer(e, history.Unusable)
		cutShort.body = cutShort.body[:len(cutShort.body)-1]
		cutShort.Body = history.DigestOf(cutShort.body)
		return []request{cutShort}
	default:
		return []request{transfer(e, kind)}
	}
	return []request{transfer(e, history.Genuine), transfer(other, kind)}
}

// failingRequests are payments of resources that every sink fails on. They
// outnumber a consumer's workers.
func failingRequests() (requests []request) {
	for i := range concurrency + 1 {
		e := standin.SubscriptionEvent{ID: fmt.Sprint("evt_failing_", i), Type: "subscription.payment.failed", ResourceID: fmt.Sprint(failingPrefix, i)}
		requests = append(requests, subscription(e, history.Genuine))
	}
	return requests
}

// extraRequest is a transfer of about the given size, whose order no other has.
func extraRequest(number uint64, size int) request {
	noise := make([]byte, size*3/4) // which a Raft log cannot compress
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	e := standin.FundsEvent{Event: "transfer.completed", OrderID: 1<<40 + number, TargetStatus: "SUCCESS", FailReason: base64.StdEncoding.EncodeToString(noise)}
	return transfer(e, history.Genuine)
}

func subscription(e standin.SubscriptionEvent, kind history.Kind) request {
	return newRequest(history.Event{Source: subscriptions, ID: e.ID, Type: e.Type, Resource: e.ResourceID, Sequence: e.Sequence}, kind, e.Body())
}

func transfer(e standin.FundsEvent, kind history.Kind) request {
	order := strconv.FormatUint(e.OrderID, 10)
	id := "transfer:" + order + ":" + e.TargetStatus
	return newRequest(history.Event{Source: funds, ID: id, Type: e.Event, Resource: order, Sequence: history.NoSequence}, kind, e.Body())
}

func warning(number uint64) request {
	const kind = "liquidation.warning"
	notification := strconv.FormatUint(number, 10)
	e := history.Event{Source: funds, ID: kind + ":" + notification, Type: kind, Resource: notification, Sequence: history.NoSequence}
	return newRequest(e, history.Genuine, standin.WarningEvent{NotificationID: number}.Body())
}

func newRequest(e history.Event, kind history.Kind, body []byte) request {
	e.Body = history.DigestOf(body)
	return request{e, kind, body}
}

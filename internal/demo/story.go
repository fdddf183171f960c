package demo

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/internal/sandbox"
	"github.com/bridge/bridge/stream"
)

// scene is one request of the story.
type scene struct {
	what   string
	source string
	body   []byte
	before func()         // changes the world first
	signer standin.Signer // if not the source's sender
	age    time.Duration  // of the signature
}

func story(box *sandbox.Sandbox) []scene {
	const confirmo, sixmm = sandbox.Subscriptions, sandbox.Funds
	subscription := func(id, kind string, sequence int64) []byte {
		return standin.SubscriptionEvent{ID: id, Type: "subscription." + kind, Sequence: sequence}.Body()
	}
	const order = 1152921506151679042
	transfer := standin.FundsEvent{OrderID: order}.Body()
	return []scene{
		{what: "a subscription is created", source: confirmo, body: subscription("evt_1", "created", 1)},
		{what: "the sender retries it", source: confirmo, body: subscription("evt_1", "created", 1)},
		{what: "it is activated (sequence 5)", source: confirmo, body: subscription("evt_2", "activated", 5)},
		{what: "its payment arrives late (sequence 3)", source: confirmo, body: subscription("evt_3", "payment.succeeded", 3)},
		{what: "it is canceled, under a rotated key", source: confirmo, body: subscription("evt_4", "canceled", 8), before: box.Confirmo.Rotate},
		{what: "a request captured an hour ago", source: confirmo, body: subscription("evt_5", "resumed", 6), age: time.Hour},
		{what: "a transfer succeeds", source: sixmm, body: transfer},
		{what: "the sender retries it", source: sixmm, body: transfer},
		{what: "the same order with another amount", source: sixmm, body: standin.FundsEvent{OrderID: order, Amount: "9000.00"}.Body()},
		{what: "the next order, whose id differs by 1", source: sixmm, body: standin.FundsEvent{OrderID: order + 1}.Body()},
		{what: "a transfer for a user who has no account", source: sixmm, body: standin.FundsEvent{OrderID: 8, AgentUserID: unknownUser}.Body()},
		{what: "a forged transfer", source: sixmm, body: standin.FundsEvent{OrderID: 666}.Body(), signer: standin.SixMM{Secret: "a guess"}},
		{what: "a simulated transfer", source: sixmm, body: standin.FundsEvent{OrderID: 7, Environment: "SIMULATED"}.Body()},
		{what: "a liquidation warning", source: sixmm, body: standin.WarningEvent{NotificationID: 41}.Body()},
	}
}

func (s scene) send(ctx context.Context, box *sandbox.Sandbox) (standin.Answer, error) {
	if s.before != nil {
		s.before()
	}
	if s.signer == nil {
		s.signer = box.Signer(s.source)
	}
	return standin.Post(ctx, box.URL(s.source), s.signer.Sign(s.body, time.Now().Add(-s.age)), s.body)
}

// play sends each scene, and prints its answer and where its body now is.
func play(ctx context.Context, out io.Writer, box *sandbox.Sandbox) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SOURCE\tREQUEST\tANSWER\tREAD BACK FROM THE STORE")
	for _, s := range story(box) {
		answer, err := s.send(ctx, box)
		if err != nil {
			return err
		}
		place, err := find(ctx, box.Store(), s.body)
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", s.source, s.what, answer, place)
	}
	return table.Flush()
}

func find(ctx context.Context, store *stream.Store, body []byte) (string, error) {
	for e, err := range store.Events(ctx, stream.Filter{}) {
		if err != nil || bytes.Equal(e.Body, body) {
			return fmt.Sprintf("event %d, %s", e.Offset, e.ID), err
		}
	}
	for q, err := range store.QuarantineList(ctx, stream.QuarantineFilter{}) {
		if err != nil || bytes.Equal(q.Body, body) {
			return fmt.Sprintf("quarantine %d, %s", q.Offset, q.Reason), err
		}
	}
	return "nothing", nil
}

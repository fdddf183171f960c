// Package commit shares one fsync among many JetStream messages.
//
// A syncing single-replica stream does one fsync per message, unless the
// messages form an atomic batch. A batch has a fixed cost of several fsyncs, so
// it pays only under load.
package commit

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

// MaxBatch is the most messages that a default NATS server takes in one batch.
const MaxBatch = 1000

// Atomic stores all of msgs or none, with consecutive sequences, and returns
// the sequence of the first. They go to one stream, which must allow atomic
// publishing if there are several. After a timeout they may yet be stored.
func Atomic(ctx context.Context, js jetstream.JetStream, msgs []*nats.Msg) (first uint64, err error) {
	if len(msgs) == 1 {
		ack, err := js.PublishMsg(ctx, msgs[0])
		if err != nil {
			return 0, err
		}
		return ack.Sequence, nil
	}
	return atomicBatch(ctx, js, msgs[0], func() []*nats.Msg { return msgs[1:] })
}

// BatchLimit returns how many messages the server takes in one batch, if err is
// its refusal of a larger one. Nothing of that batch was stored.
func BatchLimit(err error) (limit int, refused bool) {
	apiErr, ok := errors.AsType[*jetstream.APIError](err)
	if !ok || apiErr.ErrorCode != codeBatchTooLarge {
		return 0, false
	}
	// Only the text states the limit. Single messages always fit.
	limit, _ = strconv.Atoi(apiErr.Description[strings.LastIndexByte(apiErr.Description, ' ')+1:])
	return max(limit, 1), true
}

// Explainer is a connection that can say why NATS refuses a request. A batch
// goes past the connection's own methods, so it asks for that itself.
type Explainer interface {
	// Explain runs a request on a subject, and returns its error with the cause.
	Explain(ctx context.Context, subject string, request func(context.Context) error) error
}

// atomicBatch opens a batch with head and, once the server has set up its
// staging area, asks for the other messages (at least one) and commits.
func atomicBatch(ctx context.Context, js jetstream.JetStream, head *nats.Msg, rest func() []*nats.Msg) (first uint64, err error) {
	explainer, ok := js.(Explainer)
	if !ok {
		return publishBatch(ctx, js, head, rest)
	}
	err = explainer.Explain(ctx, head.Subject, func(ctx context.Context) (err error) {
		first, err = publishBatch(ctx, js, head, rest)
		return err
	})
	return first, err
}

func publishBatch(ctx context.Context, js jetstream.JetStream, head *nats.Msg, rest func() []*nats.Msg) (first uint64, err error) {
	flow := jetstreamext.BatchFlowControl{AckFirst: true, AckTimeout: js.Options().DefaultTimeout}
	if deadline, ok := ctx.Deadline(); ok {
		flow.AckTimeout = max(time.Until(deadline), time.Millisecond)
	}
	batch, err := jetstreamext.NewBatchPublisher(js, flow)
	if err != nil {
		return 0, fmt.Errorf("open batch: %w", err)
	}
	if err := batch.AddMsg(head); err != nil {
		return 0, fmt.Errorf("open batch: %w", err)
	}
	msgs := rest()
	for _, msg := range msgs[:len(msgs)-1] {
		if err := batch.AddMsg(msg); err != nil {
			return 0, fmt.Errorf("add to batch: %w", err)
		}
	}
	ack, err := batch.CommitMsg(ctx, msgs[len(msgs)-1])
	if err != nil {
		return 0, fmt.Errorf("commit batch: %w", err)
	}
	return ack.Sequence - uint64(len(msgs)), nil
}

// Codes of JetStream errors that nats.go does not name.
const (
	codeDuplicateInFlight jetstream.ErrorCode = 10158 // the original is still being replicated
	codeBatchTooLarge     jetstream.ErrorCode = 10199
	codeDuplicateInBatch  jetstream.ErrorCode = 10201
)

// refusal returns the code with which the server turned a write down, or 0 if
// err is anything else.
func refusal(err error) jetstream.ErrorCode {
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok {
		return apiErr.ErrorCode
	}
	return 0
}

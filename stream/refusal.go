package stream

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Codes of JetStream errors that nats.go does not name.
const (
	codeAccountResources  jetstream.ErrorCode = 10002
	codeNoPeers           jetstream.ErrorCode = 10005
	codeMaxConsumers      jetstream.ErrorCode = 10026
	codeMaxStreams        jetstream.ErrorCode = 10027
	codeStorage           jetstream.ErrorCode = 10047
	codeInvalidConfig     jetstream.ErrorCode = 10052
	codeSubjectsOverlap   jetstream.ErrorCode = 10065
	codeNotClustered      jetstream.ErrorCode = 10074
	codeStoreFailed       jetstream.ErrorCode = 10077
	codeMaxBytesRequired  jetstream.ErrorCode = 10113
	codeNoTier            jetstream.ErrorCode = 10120
	codeMaxAckPending     jetstream.ErrorCode = 10121
	codeMaxStreamBytes    jetstream.ErrorCode = 10122
	codeInactiveThreshold jetstream.ErrorCode = 10153
)

// limitAdvice names the limit behind an error code, and the next step.
var limitAdvice = map[jetstream.ErrorCode]string{
	codeAccountResources:  "the account's storage (max_file) is used up; raise it, or run `bridge prune`",
	codeMaxConsumers:      "max_consumers is reached; raise it, or remove a consumer",
	codeMaxStreams:        "the account's max_streams is reached; raise it, or remove a consumer",
	codeStorage:           "the storage of the account (max_file) or of the server (max_file_store) is too small; raise it, or lower stream.max_bytes",
	codeSubjectsOverlap:   "another stream of the account takes the same subjects; set nats.namespace",
	codeNotClustered:      "this JetStream is a single server; remove stream.replicas",
	codeMaxBytesRequired:  "the account has max_bytes_required; set stream.max_bytes",
	codeNoTier:            "the account has no tier for that many replicas; change stream.replicas",
	codeMaxAckPending:     "max_ack_pending is too low; raise it",
	codeMaxStreamBytes:    "the account's disk_max_stream_bytes is too low; raise it, or lower stream.max_bytes",
	codeInactiveThreshold: "the stream's consumer_limits has an inactive_threshold; remove it",

	jetstream.JSErrCodeJetStreamNotEnabledForAccount: "enable JetStream for the account",
}

// apiError returns the server's answer in err, or the zero value.
func apiError(err error) jetstream.APIError {
	if answer, ok := errors.AsType[*jetstream.APIError](err); ok {
		return *answer
	}
	return jetstream.APIError{}
}

// statedLimit returns the last word of the server's answer, where it states a limit.
func statedLimit(err error) string {
	text := apiError(err).Description
	return text[strings.LastIndexByte(text, ' ')+1:]
}

// nameLimit marks the error of a request that a limit has stopped.
func nameLimit(err error, subject string) error {
	if err == nil || errors.Is(err, ErrRefused) {
		return err
	}
	answer := apiError(err)
	advice, isLimit := limitAdvice[answer.ErrorCode]
	if answer.ErrorCode == codeStoreFailed && strings.HasPrefix(answer.Description, "maximum ") {
		advice, isLimit = "the stream that takes "+subject+" is full; raise its max_bytes, with stream.max_bytes for events and `nats stream edit` for any other", true
	}
	if !isLimit {
		return err
	}
	return fmt.Errorf("%w: %s (%w)", ErrRefused, advice, err)
}

// denial is a publish or a subscription that the user has no permission for.
type denial struct {
	subscribe bool
	subject   string
}

var violation = regexp.MustCompile(`Violation for (Publish|Subscription) to ("(?:[^"\\]|\\.)*")`)

// parseDenial reads an error that the server has sent to the connection.
func parseDenial(err error) (denial, bool) {
	match := violation.FindStringSubmatch(err.Error())
	if match == nil {
		return denial{}, false
	}
	subject, err := strconv.Unquote(match[2])
	return denial{subscribe: match[1] == "Subscription", subject: subject}, err == nil
}

func (d denial) String() string {
	if d.subscribe {
		return "subscribe to " + d.subject
	}
	return "publish to " + d.subject
}

const permissionsAdvice = "grant what docs/external-nats.md lists"

func (d denial) err() error {
	return fmt.Errorf("%w: the user may not %s; %s (%w)", ErrRefused, d, permissionsAdvice, nats.ErrPermissionViolation)
}

// stops reports whether a request whose subject has the given tokens will get no
// answer. None does without an inbox.
func (d denial) stops(tokens string) bool {
	if d.subscribe {
		return strings.HasPrefix(d.subject, nats.InboxPrefix)
	}
	return strings.Contains("."+d.subject+".", "."+tokens+".")
}

// denials ends the requests that NATS has denied. The server does not answer
// them, and only tells the connection, so each would run into its deadline.
type denials struct {
	mu       sync.Mutex
	requests map[*pendingRequest]struct{}
	report   func(error)
}

type pendingRequest struct {
	tokens string
	cancel context.CancelCauseFunc
}

func newDenials() *denials { return &denials{requests: map[*pendingRequest]struct{}{}} }

// handle is the connection's error handler. Callers see other failures as results.
func (d *denials) handle(_ *nats.Conn, _ *nats.Subscription, err error) {
	denied, ok := parseDenial(err)
	if !ok {
		return
	}
	d.mu.Lock()
	report := d.report
	for request := range d.requests {
		if denied.stops(request.tokens) {
			request.cancel(denied.err())
			report = nil
		}
	}
	d.mu.Unlock()
	if report != nil {
		report(denied.err())
	}
}

// Explain runs a request whose subject has the given tokens. If a permission or
// a limit stops it, the error is [ErrRefused] and names that.
func (d *denials) Explain(ctx context.Context, tokens string, request func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	pending := &pendingRequest{tokens, cancel}
	d.mu.Lock()
	d.requests[pending] = struct{}{}
	d.mu.Unlock()
	err := request(ctx)
	d.mu.Lock()
	delete(d.requests, pending)
	d.mu.Unlock()
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, ErrRefused) {
		return cause
	}
	return nameLimit(err, tokens)
}

// OnDenied has report called for each permission violation on a connection from
// [Server.Connect] that no request returns, as for a pull or an acknowledgement.
func OnDenied(js jetstream.JetStream, report func(error)) {
	if n, ok := js.(namespaced); ok {
		c := n.JetStream.(connection)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.report = report
	}
}

package stream

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/event"
)

// QuarantineName is the JetStream stream that holds quarantined requests.
const QuarantineName = "WEBHOOKS_QUARANTINE"

const (
	quarantinePrefix = "quarantine."

	headerDetail   = "Bridge-Detail"
	headerOriginal = "Bridge-Original"
	headerRequest  = "Bridge-Request"

	// maxNote bounds the fields that only describe a quarantined request.
	maxNote = 1 << 10
)

// Quarantine keeps q and returns once it is on disk. For each source, reason
// and id it keeps a body once, however often it comes.
func (s *Store) Quarantine(ctx context.Context, q event.Quarantined) error {
	msg := encodeQuarantined(q)
	_, err := s.js.PublishMsg(ctx, msg, jetstream.WithExpectLastSequencePerSubject(0))
	if err == nil {
		return nil
	}
	// The refusal may come while the twin is still being replicated, so only
	// reading it proves that it is stored.
	if _, getErr := s.quarantine.GetLastMsgForSubject(ctx, msg.Subject); getErr != nil {
		return fmt.Errorf("quarantine request: %w", err)
	}
	return nil
}

// Quarantined returns the quarantined request at an offset, or [ErrNotFound].
func (s *Store) Quarantined(ctx context.Context, offset uint64) (event.Quarantined, error) {
	msg, err := get(ctx, s.quarantine, offset)
	if err != nil {
		return event.Quarantined{}, fmt.Errorf("quarantine %w", err)
	}
	return decodeQuarantined(msg)
}

// QuarantineFilter selects quarantined requests. A zero field selects all.
type QuarantineFilter struct {
	Source string
	Reason event.Reason
	// From is the lowest offset.
	From uint64
}

// QuarantineList yields the selected requests, oldest first.
func (s *Store) QuarantineList(ctx context.Context, filter QuarantineFilter) iter.Seq2[event.Quarantined, error] {
	subject := quarantinePrefix + wildcard(filter.Source) + "." + wildcard(string(filter.Reason)) + ".*"
	return func(yield func(event.Quarantined, error) bool) {
		for msg, err := range Scan(ctx, s.js, Range{Stream: QuarantineName, Subjects: []string{subject}, From: filter.From}) {
			if err != nil {
				yield(event.Quarantined{}, err)
				return
			}
			if !yield(decodeQuarantined(msg)) {
				return
			}
		}
	}
}

// DropQuarantined deletes the quarantined request at an offset.
func (s *Store) DropQuarantined(ctx context.Context, offset uint64) error {
	if _, err := get(ctx, s.quarantine, offset); err != nil {
		return fmt.Errorf("quarantine %w", err)
	}
	if err := s.quarantine.DeleteMsg(ctx, offset); err != nil {
		return fmt.Errorf("drop quarantine offset %d: %w", offset, err)
	}
	return nil
}

func encodeQuarantined(q event.Quarantined) *nats.Msg {
	note := func(text string) string { return text[:min(len(text), maxNote)] }
	w := newHeaderWriter()
	w.set(headerID, note(q.ID))
	w.set(headerType, note(q.Type))
	w.set(headerDetail, note(q.Detail))
	w.set(headerReceivedAt, q.ReceivedAt.UTC().Format(time.RFC3339Nano))
	if q.Original != 0 {
		w.set(headerOriginal, strconv.FormatUint(q.Original, 10))
	}
	request := []byte(q.Query)
	for _, field := range q.Header {
		request = fmt.Appendf(request, "\n%s:%s", field.Name, field.Value)
	}
	w.set(headerRequest, base64.StdEncoding.EncodeToString(request))

	// Some senders put the id in a header, and then equal bodies are different events.
	digest := sha256.New()
	digest.Write([]byte(event.Escape(q.ID) + "\n"))
	digest.Write(q.Body)
	subject := quarantinePrefix + q.Source + "." + string(q.Reason) + "." + hex.EncodeToString(digest.Sum(nil))
	return &nats.Msg{Subject: subject, Header: w.header, Data: q.Body}
}

func decodeQuarantined(msg *jetstream.RawStreamMsg) (event.Quarantined, error) {
	r := headerReader{header: msg.Header}
	source, rest, _ := strings.Cut(strings.TrimPrefix(msg.Subject, quarantinePrefix), ".")
	reason, _, _ := strings.Cut(rest, ".")
	original, _ := r.number(headerOriginal)
	request, err := base64.StdEncoding.DecodeString(r.text(headerRequest))
	lines := strings.Split(string(request), "\n")
	q := event.Quarantined{
		Offset:     msg.Sequence,
		Source:     source,
		Reason:     event.Reason(reason),
		Detail:     r.text(headerDetail),
		ID:         r.text(headerID),
		Type:       r.text(headerType),
		Original:   uint64(original),
		ReceivedAt: r.time(headerReceivedAt),
		Query:      lines[0],
		Body:       msg.Data,
	}
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ":")
		q.Header = append(q.Header, event.Field{Name: name, Value: value})
	}
	if err := errors.Join(err, r.err); err != nil {
		return q, fmt.Errorf("message %d of %s is not a quarantined request: %w", msg.Sequence, QuarantineName, err)
	}
	return q, nil
}

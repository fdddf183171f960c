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
	"github.com/bridge/bridge/internal/commit"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
)

const (
	headerDetail   = "Bridge-Detail"
	headerOriginal = "Bridge-Original"
	headerRequest  = "Bridge-Request"

	// maxNote bounds the fields that only describe a quarantined request.
	maxNote = 1 << 10
)

// Quarantine keeps q and returns once it is on disk. For each source, reason
// and id it keeps a body once, however often it comes.
func (s *Store) Quarantine(ctx context.Context, q event.Quarantined) error {
	done, err := s.admit(ctx, diskCost(q.Body))
	if err != nil {
		return err
	}
	defer done()
	msg := s.Names().encodeQuarantined(q)
	_, err = s.quarantine.write(ctx, func() ([]commit.Ack, error) {
		ack, err := s.js.PublishMsg(ctx, msg, jetstream.WithExpectLastSequencePerSubject(0))
		if err == nil {
			return []commit.Ack{{Sequence: ack.Sequence}}, nil
		}
		// The refusal may come while the twin is still being replicated, so only
		// reading it proves that it is stored.
		twin, getErr := s.quarantine.source().GetLastMsgForSubject(ctx, msg.Subject)
		unreadable := errors.Is(getErr, jetstream.ErrMsgNotFound) && apiError(err).ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence && !s.quarantine.replicated()
		onlyInCache := getErr == nil && s.ledger.Last().Account(ledger.Quarantine).Missing.Has(twin.Sequence)
		if unreadable || onlyInCache {
			if ack, err = s.js.PublishMsg(ctx, s.Names().encodeQuarantined(q)); err != nil {
				return nil, err
			}
			return []commit.Ack{{Sequence: ack.Sequence}}, nil
		}
		if getErr != nil {
			return nil, err
		}
		return []commit.Ack{{Sequence: twin.Sequence, Duplicate: true}}, nil
	})
	if err != nil {
		return fmt.Errorf("quarantine request: %w", err)
	}
	return nil
}

// Quarantined returns the quarantined request at an offset, or [ErrNotFound].
func (s *Store) Quarantined(ctx context.Context, offset uint64) (event.Quarantined, error) {
	msg, err := s.quarantine.get(ctx, offset)
	if err != nil {
		return event.Quarantined{}, fmt.Errorf("quarantine %w", err)
	}
	return DecodeQuarantined(msg)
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
	subject := s.Names().Subject(quarantinePrefix + wildcard(filter.Source) + "." + wildcard(string(filter.Reason)) + ".*")
	return func(yield func(event.Quarantined, error) bool) {
		for msg, err := range s.Scan(ctx, Range{Stream: s.quarantine.name, Subjects: []string{subject}, From: filter.From}) {
			if err != nil {
				yield(event.Quarantined{}, err)
				return
			}
			if !yield(DecodeQuarantined(msg)) {
				return
			}
		}
	}
}

// DropQuarantined deletes the quarantined request at an offset.
func (s *Store) DropQuarantined(ctx context.Context, offset uint64) error {
	if _, err := s.quarantine.get(ctx, offset); err != nil {
		return fmt.Errorf("quarantine %w", err)
	}
	err := s.ledger.Record(ctx, ledger.Quarantine, ledger.Account{Removed: offsets.Of(offset)})
	if err == nil {
		err = s.quarantine.source().DeleteMsg(ctx, offset)
	}
	if err != nil {
		return fmt.Errorf("drop quarantine offset %d: %w", offset, err)
	}
	return nil
}

func (n Names) encodeQuarantined(q event.Quarantined) *nats.Msg {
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
	return &nats.Msg{Subject: n.Subject(subject), Header: w.header, Data: q.Body}
}

// DecodeQuarantined returns the request in a message of the quarantine.
func DecodeQuarantined(msg *jetstream.RawStreamMsg) (event.Quarantined, error) {
	r := headerReader{header: msg.Header}
	source, rest, _ := strings.Cut(after(quarantinePrefix, msg.Subject), ".")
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

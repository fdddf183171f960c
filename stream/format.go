package stream

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/event"
)

// The headers of a stored event. docs/stream.md describes them.
const (
	headerID            = "Bridge-Id"
	headerType          = "Bridge-Type"
	headerResourceType  = "Bridge-Resource-Type"
	headerResourceID    = "Bridge-Resource-Id"
	headerSequence      = "Bridge-Sequence"
	headerSequenceKind  = "Bridge-Sequence-Kind"
	headerMerchant      = "Bridge-Merchant"
	headerEnvironment   = "Bridge-Environment"
	headerReceivedAt    = "Bridge-Received-At"
	headerRecoveredFrom = "Bridge-Recovered-From"
)

const (
	clockKind = "time"
	// maxToken keeps subjects far below the server's limit on a protocol line,
	// and bounds the memory that it holds for each.
	maxToken = 128
	// maxHeaders is the most that NATS lets a message's headers take.
	maxHeaders = 64 << 10
)

// Subject returns the subject of a resource's events, without a namespace.
// Different resources never share one.
func Subject(r event.Resource) string {
	return subjectPrefix + r.Source + "." + token(r.Type) + "." + token(r.ID)
}

// SourceSubjects returns the wildcard subject of all events of a source,
// without a namespace.
func SourceSubjects(source string) string { return subjectPrefix + source + ".>" }

// token makes a subject token of any text. Escaping never yields "%" alone or
// "%%", which stand for the empty text and start the hash of a long one.
func token(text string) string {
	escaped := event.EscapeFunc(text, func(c byte) bool {
		return c > ' ' && c <= '~' && c != '.' && c != '*' && c != '>'
	})
	switch {
	case escaped == "":
		return "%"
	case len(escaped) > maxToken:
		sum := sha256.Sum256([]byte(text))
		return "%%" + hex.EncodeToString(sum[:])
	}
	return escaped
}

// headerWriter builds escaped headers, leaving out empty ones, with a single
// allocation for all their values.
type headerWriter struct {
	header nats.Header
	values []string
}

func newHeaderWriter() headerWriter {
	return headerWriter{header: make(nats.Header, 12), values: make([]string, 0, 10)}
}

func (w *headerWriter) set(name, value string) {
	if value != "" {
		w.values = append(w.values, event.Escape(value))
		end := len(w.values)
		w.header[name] = w.values[end-1 : end : end]
	}
}

// headerReader reads what headerWriter wrote, and gathers the errors.
type headerReader struct {
	header nats.Header
	err    error
}

func (r *headerReader) check(name string, err error) {
	if err != nil {
		r.err = errors.Join(r.err, fmt.Errorf("header %s: %w", name, err))
	}
}

func (r *headerReader) text(name string) string {
	value, err := event.Unescape(r.header.Get(name))
	r.check(name, err)
	return value
}

func (r *headerReader) time(name string) time.Time {
	value, err := time.Parse(time.RFC3339Nano, r.header.Get(name))
	r.check(name, err)
	return value
}

func (r *headerReader) number(name string) (value int64, present bool) {
	text := r.header.Get(name)
	if text == "" {
		return 0, false
	}
	value, err := strconv.ParseInt(text, 10, 64)
	r.check(name, err)
	return value, true
}

func (n Names) encode(e event.Event) *nats.Msg {
	w := newHeaderWriter()
	w.set(jetstream.MsgIDHeader, e.Key())
	w.set(headerID, e.ID)
	w.set(headerType, e.Type)
	w.set(headerResourceType, e.ResourceType)
	w.set(headerResourceID, e.ResourceID)
	w.set(headerSequence, e.Sequence.String())
	if e.Sequence.Kind == event.Clock {
		w.set(headerSequenceKind, clockKind)
	}
	w.set(headerMerchant, e.Merchant)
	w.set(headerEnvironment, e.Environment)
	w.set(headerReceivedAt, e.ReceivedAt.UTC().Format(time.RFC3339Nano))
	if e.RecoveredFrom != 0 {
		w.set(headerRecoveredFrom, strconv.FormatUint(e.RecoveredFrom, 10))
	}
	return &nats.Msg{Subject: n.Subject(Subject(e.Resource())), Header: w.header, Data: e.Body}
}

// Decode returns the event in a message that a consumer of the stream got.
func Decode(msg jetstream.Msg) (event.Event, error) {
	stored, _, err := raw(msg)
	if err != nil {
		return event.Event{}, err
	}
	return DecodeStored(stored)
}

// raw returns a delivered message as it is stored, and the facts of its delivery.
func raw(msg jetstream.Msg) (*jetstream.RawStreamMsg, *jetstream.MsgMetadata, error) {
	meta, err := msg.Metadata()
	if err != nil {
		return nil, nil, fmt.Errorf("read message metadata: %w", err)
	}
	return &jetstream.RawStreamMsg{
		Subject: msg.Subject(), Sequence: meta.Sequence.Stream, Header: msg.Headers(), Data: msg.Data(), Time: meta.Timestamp,
	}, meta, nil
}

// DecodeStored returns the event in a message that was read by its sequence.
func DecodeStored(msg *jetstream.RawStreamMsg) (event.Event, error) {
	r := headerReader{header: msg.Header}
	source, _, _ := strings.Cut(after(subjectPrefix, msg.Subject), ".")
	e := event.Event{
		Source:       source,
		ID:           r.text(headerID),
		Type:         r.text(headerType),
		ResourceType: r.text(headerResourceType),
		ResourceID:   r.text(headerResourceID),
		Merchant:     r.text(headerMerchant),
		Environment:  r.text(headerEnvironment),
		ReceivedAt:   r.time(headerReceivedAt),
		Offset:       msg.Sequence,
		Body:         msg.Data,
	}
	if offset, present := r.number(headerRecoveredFrom); present {
		e.RecoveredFrom = uint64(offset)
	}
	if value, present := r.number(headerSequence); present {
		e.Sequence = event.Sequence{Kind: event.Counter, Value: value}
		if msg.Header.Get(headerSequenceKind) == clockKind {
			e.Sequence.Kind = event.Clock
		}
	}
	if r.err != nil {
		return e, fmt.Errorf("message %d of %s is not an event: %w", msg.Sequence, Name, r.err)
	}
	return e, nil
}

// AsCopy returns a stored event as it would be if it were recovered from one offset to another.
func AsCopy(msg *jetstream.RawStreamMsg, original, offset uint64) *jetstream.RawStreamMsg {
	copied := *msg
	copied.Sequence, copied.Header = offset, maps.Clone(msg.Header)
	copied.Header.Set(headerRecoveredFrom, strconv.FormatUint(original, 10))
	return &copied
}

// Package journal stores a consumer's state in a JetStream stream of its own.
//
// The state is a few tables of rows and a small summary. One [Writer] at a time
// commits changes to a log, many rows to a message, so that they share an
// fsync. Now and then it folds the log into a fixed number of shards, which
// keeps the count of subjects flat and lets a reader find one row without
// reading them all. Anyone may append an order for the writer.
//
// docs/consumer-state.md describes the format.
package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/stream"
)

const (
	subjectPrefix = "bridge.consumer."
	orderToken    = "order"
	formatKey     = "bridge.format"
	formatVersion = "1"
)

var (
	// ErrMissing means that there is no journal of that name.
	ErrMissing = errors.New("no such journal")
	// ErrFormat means that a journal is of another version.
	ErrFormat = errors.New("unreadable consumer state")
	// ErrDamaged means that a part of a journal is missing or cannot be read.
	ErrDamaged = errors.New("the consumer's state is damaged")
)

// Journal is the stored state of one consumer.
type Journal struct {
	js     jetstream.JetStream
	stream jetstream.Stream
	name   string
}

// Open returns an existing journal, or [ErrMissing].
func Open(ctx context.Context, js jetstream.JetStream, name string) (*Journal, error) {
	streamName := stream.NamesOf(js).Stream(stream.JournalPrefix + name)
	s, err := js.Stream(ctx, streamName)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, ErrMissing
	}
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", streamName, err)
	}
	if version := s.CachedInfo().Config.Metadata[formatKey]; version != formatVersion {
		return nil, fmt.Errorf("%w: stream %s has format %q and this program reads format %s; upgrade it",
			ErrFormat, streamName, version, formatVersion)
	}
	return &Journal{js: js, stream: s, name: name}, nil
}

// Create opens a journal, which it first creates if it is missing, and gives it
// at least the given number of replicas.
func Create(ctx context.Context, js jetstream.JetStream, name string, replicas int) (*Journal, error) {
	j, err := Open(ctx, js, name)
	if err == nil && j.Replicas() >= replicas || err != nil && !errors.Is(err, ErrMissing) {
		return j, err
	}
	if _, err := stream.EnsureStream(ctx, js, stream.JournalPrefix+name, replicas); err != nil {
		return nil, err
	}
	return Open(ctx, js, name)
}

// Names returns the names of all journals, sorted.
func Names(ctx context.Context, js jetstream.JetStream) ([]string, error) {
	var names []string
	lister := js.StreamNames(ctx)
	for streamName := range lister.Name() {
		if name, found := strings.CutPrefix(stream.NamesOf(js).PlainStream(streamName), stream.JournalPrefix); found {
			names = append(names, name)
		}
	}
	if err := lister.Err(); err != nil {
		return nil, fmt.Errorf("list streams: %w", err)
	}
	slices.Sort(names)
	return names, nil
}

// Delete removes the journal and all that it holds.
func (j *Journal) Delete(ctx context.Context) error {
	return j.js.DeleteStream(ctx, j.streamName())
}

// OpenedAt returns the time by the server's clock when the journal was opened.
func (j *Journal) OpenedAt() time.Time { return j.stream.CachedInfo().TimeStamp }

// Replicas returns the number of servers that hold the journal.
func (j *Journal) Replicas() int { return j.stream.CachedInfo().Config.Replicas }

func (j *Journal) streamName() string { return j.stream.CachedInfo().Config.Name }

func (j *Journal) subject(last string) string {
	return stream.NamesOf(j.js).Subject(subjectPrefix + j.name + "." + last)
}

func (j *Journal) logSubject() string   { return j.subject("log") }
func (j *Journal) orderSubject() string { return j.subject(orderToken) }

func (j *Journal) shardSubject(shard Shard) string {
	return j.subject("shard." + strconv.Itoa(int(shard)))
}

// header is the line of JSON that starts a message of the log or of a shard.
type header struct {
	// Writer tells one writer's messages from another's.
	Writer string `json:"writer"`
	// Rows that are too many for one message are cut into parts, which count
	// from 0. They take effect with the first part that has no More.
	Part int  `json:"part,omitempty"`
	More bool `json:"more,omitempty"`

	// Shard and Base are for shards. A base replaces all earlier rows of its shard.
	Shard Shard `json:"shard,omitempty"`
	Base  bool  `json:"base,omitempty"`

	// The rest is for the log. Entry counts its entries from 1. Folded says that
	// all rows up to this entry are in the shards. Epoch rises before each purge.
	Entry   uint64          `json:"entry,omitempty"`
	Folded  bool            `json:"folded,omitempty"`
	Epoch   uint64          `json:"epoch,omitempty"`
	Summary json.RawMessage `json:"summary,omitempty"`
	// Sizes has the bytes of rows in each shard, in an entry that raises Epoch.
	Sizes []int `json:"sizes,omitempty"`
}

func split(msg *jetstream.RawStreamMsg) (header, Rows, error) {
	var h header
	line, rows, _ := bytes.Cut(msg.Data, []byte("\n"))
	if err := json.Unmarshal(line, &h); err != nil {
		return h, nil, fmt.Errorf("%w: message %d on %s: %w", ErrDamaged, msg.Sequence, msg.Subject, err)
	}
	return h, rows, nil
}

// Head is the newest entry of the log. It is zero if there is none.
type Head struct {
	Entry   uint64
	Summary json.RawMessage
	// StoredAt is by the server's clock.
	StoredAt time.Time

	sequence, epoch uint64
}

// Head returns the newest entry of the log, in one request.
func (j *Journal) Head(ctx context.Context) (Head, error) {
	msg, err := j.last(ctx, j.logSubject())
	if msg == nil {
		return Head{}, err
	}
	h, _, err := split(msg)
	return Head{Entry: h.Entry, Summary: h.Summary, StoredAt: msg.Time, sequence: msg.Sequence, epoch: h.Epoch}, err
}

// last returns the newest message of a subject, or nil.
func (j *Journal) last(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	msg, err := j.stream.GetLastMsgForSubject(ctx, subject)
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, fmt.Errorf("read %s: %w", subject, err)
	}
	return msg, nil
}

// Orders returns every order that was ever given, oldest first.
func (j *Journal) Orders(ctx context.Context) ([]json.RawMessage, error) {
	var orders []json.RawMessage
	for msg, err := range stream.Scan(ctx, j.js, stream.Range{Stream: j.streamName(), Subjects: []string{j.orderSubject()}}) {
		if err != nil {
			return nil, err
		}
		orders = append(orders, msg.Data)
	}
	return orders, nil
}

// LastOrder returns the newest order, or nil, and a mark for [Journal.AddOrder].
func (j *Journal) LastOrder(ctx context.Context) (order json.RawMessage, mark uint64, err error) {
	msg, err := j.last(ctx, j.orderSubject())
	if msg == nil {
		return nil, 0, err
	}
	return msg.Data, msg.Sequence, nil
}

// AddOrder stores an order, unless another has come since the one at mark.
func (j *Journal) AddOrder(ctx context.Context, order json.RawMessage, mark uint64) (added bool, err error) {
	_, err = j.js.Publish(ctx, j.orderSubject(), order, jetstream.WithExpectLastSequencePerSubject(mark))
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		if code := refusal.ErrorCode; code == jetstream.JSErrCodeStreamWrongLastSequence || code == jetstream.JSErrCodeStreamWrongLastSequenceConstant {
			return false, nil
		}
	}
	return err == nil, err
}

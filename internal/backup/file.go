package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server/archive"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/stream"
)

// recordOverhead is the most that the NATS file store adds to a message.
const recordOverhead = 34

// File is a backup that has been read to its end and found whole.
type File struct {
	Summary
	// Taken is when its newest event could have been stored.
	Taken time.Time
	// LastOffset is the highest offset that its store had given to an event.
	LastOffset uint64
	// Ledger is empty in a backup from before there was one.
	Ledger *ledger.State

	file   *os.File
	keys   []string
	parts  []part
	ending ending
}

// part is what a file holds of one stream.
type part struct {
	section
	first, count, bytes uint64
}

// Open checks all of a backup, trying keys if it is encrypted. Close it after use.
func Open(ctx context.Context, path string, keys []string) (*File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file, keys: keys}
	if err = f.check(ctx, file); err == nil {
		err = f.readLedger()
	}
	if err != nil {
		f.Close()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return f, nil
}

// Close closes the file.
func (f *File) Close() { _ = f.file.Close() }

func (f *File) reread() (*reader, error) {
	return newReader(io.NewSectionReader(f.file, 0, math.MaxInt64), f.keys)
}

// Messages yields what the file holds of one stream, with names and subjects as
// they are without a namespace. It returns nil if the file has no such stream.
func (f *File) Messages(name string) iter.Seq2[*jetstream.RawStreamMsg, error] {
	index := slices.IndexFunc(f.parts, func(p part) bool { return p.Config.Name == name })
	if index < 0 {
		return nil
	}
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		if err := f.readSection(index, yield); err != nil && !errors.Is(err, errEnough) {
			yield(nil, fmt.Errorf("the backup %w", err))
		}
	}
}

var errEnough = errors.New("no more messages are wanted")

func (f *File) readSection(index int, yield func(*jetstream.RawStreamMsg, error) bool) error {
	r, err := f.reread()
	if err != nil {
		return err
	}
	defer r.close()
	for range index {
		if err := r.messages(func(archive.Header, []byte, []byte) error { return nil }); err != nil {
			return err
		}
	}
	return r.messages(func(entry archive.Header, header, payload []byte) (err error) {
		msg := &jetstream.RawStreamMsg{Subject: entry.Name, Sequence: entry.Sequence, Time: time.Unix(0, entry.Timestamp), Data: bytes.Clone(payload)}
		if len(header) > 0 {
			if msg.Header, err = nats.DecodeHeadersMsg(header); err != nil {
				return damaged(err)
			}
		}
		if !yield(msg, nil) {
			return errEnough
		}
		return nil
	})
}

func (f *File) check(ctx context.Context, in io.Reader) error {
	r, err := newReader(in, f.keys)
	if err != nil {
		return err
	}
	defer r.close()
	for r.entry.Name == sectionEntry {
		f.Taken = time.Unix(0, r.entry.Timestamp)
		p, err := readPart(ctx, r)
		if err != nil {
			return err
		}
		f.parts = append(f.parts, p)
	}
	if r.entry.Name == endEntry && r.data.Len() > 0 {
		if err := json.Unmarshal(r.data.Bytes(), &f.ending); err != nil {
			return damaged(err)
		}
	}
	if err := r.end(); err != nil {
		return err
	}

	// The quarantine and the events come last, and a restore creates nothing but
	// the bridge's own streams.
	states := len(f.parts) - 2
	if states < 0 || f.parts[states].Config.Name != stream.QuarantineName || f.parts[states+1].Config.Name != stream.Name ||
		slices.ContainsFunc(f.parts[:states], func(p part) bool { return !isState(p.Config.Name) }) {
		return damaged(errors.New("its streams are not those of a bridge"))
	}
	f.Quarantined, f.Events = f.parts[states].count, f.parts[states+1].count
	for _, p := range f.parts {
		if strings.HasPrefix(p.Config.Name, consumers.StreamPrefix) {
			f.Consumers++
		}
	}
	f.LastOffset = f.parts[states+1].Last
	return nil
}

// readLedger sets Ledger, and Gaps to what the store was known to have lost.
func (f *File) readLedger() error {
	var entries []*jetstream.RawStreamMsg
	if messages := f.Messages(stream.LedgerName); messages != nil {
		for msg, err := range messages {
			if err != nil {
				return err
			}
			entries = append(entries, msg)
		}
	}
	f.Ledger, f.Gaps = ledger.Decode(entries), f.ending.Gaps
	return nil
}

func readPart(ctx context.Context, r *reader) (p part, err error) {
	if err := json.Unmarshal(r.data.Bytes(), &p.section); err != nil {
		return p, damaged(err)
	}
	var last uint64
	err = r.messages(func(entry archive.Header, header, payload []byte) error {
		if entry.Sequence <= last {
			return damaged(errors.New("its messages are out of order"))
		}
		if last = entry.Sequence; p.count == 0 {
			p.first = last
		}
		p.count++
		p.bytes += uint64(recordOverhead + len(entry.Name) + len(header) + len(payload))
		return ctx.Err()
	})
	if p.Last = max(p.Last, last); p.count == 0 && p.Last > 0 {
		p.first = p.Last + 1
	}
	return p, err
}

// isState reports whether a stream is the ledger or belongs to the consumers.
func isState(name string) bool {
	return name == stream.LedgerName || name == consumers.KeptStream || strings.HasPrefix(name, consumers.StreamPrefix)
}

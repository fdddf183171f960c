// Package backup copies a whole store into one file, and back into an empty
// store. docs/storage.md describes the file.
package backup

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats-server/v2/server/archive"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/internal/retention"
	"github.com/bridge/bridge/internal/seal"
)

// The first line of a file.
const (
	magic         = "bridge backup "
	plainLine     = magic + "1\n"
	encryptedLine = magic + "1 encrypted\n"
)

// The names of the entries that are not messages. No subject starts with a dot.
const (
	sectionEntry = ".stream"
	endEntry     = ".end"
)

const (
	// maxEntry is the largest record of the NATS file store.
	maxEntry = 32 << 20
	// maxWindow bounds the memory that a file can ask of the decompressor.
	maxWindow = 64 << 20
)

var (
	// ErrDamaged means that a file is cut short or has changed since it was written.
	ErrDamaged = errors.New("is damaged or incomplete")
	// ErrKey means that a file is encrypted, and with none of the keys at hand.
	ErrKey = errors.New("is encrypted; give the key that it was written with in --key-file, or as encryption.key or encryption.old_key")
)

// section starts the messages of a stream.
type section struct {
	Config jetstream.StreamConfig `json:"config"`
	// Last is the last sequence given out, if that message has to be accounted for
	// even though it may be gone.
	Last     uint64              `json:"last,omitempty"`
	Durables []retention.Durable `json:"durables,omitempty"`
}

// renamed returns the section with other names for its stream and subjects. A
// file has them without a namespace, so that it can go into any.
func (s section) renamed(name, subject func(string) string) section {
	all := func(subjects []string) (renamed []string) {
		for _, old := range subjects {
			renamed = append(renamed, subject(old))
		}
		return renamed
	}
	s.Config.Name, s.Config.Subjects, s.Durables = name(s.Config.Name), all(s.Config.Subjects), slices.Clone(s.Durables)
	for i := range s.Durables {
		config := &s.Durables[i].Config
		if config.FilterSubjects = all(config.FilterSubjects); config.FilterSubject != "" {
			config.FilterSubject = subject(config.FilterSubject)
		}
	}
	return s
}

// ending is what is known only once all is copied.
type ending struct {
	// Removed are the offsets that were dropped or skipped after the ledger was copied.
	Removed map[ledger.Part]offsets.Set `json:"removed,omitempty"`
	// Gaps are those of the [Summary].
	Gaps []string `json:"gaps,omitempty"`
}

// writer writes a file.
type writer struct {
	entries *archive.Writer
	layers  []io.Closer // outermost last
	header  []byte
}

// newWriter starts a file, which is encrypted unless key is empty.
func newWriter(out io.Writer, key string) (*writer, error) {
	w, line := &writer{}, plainLine
	if key != "" {
		line = encryptedLine
	}
	if _, err := io.WriteString(out, line); err != nil {
		return nil, err
	}
	if key != "" {
		sealed, err := seal.Create(out, key)
		if err != nil {
			return nil, err
		}
		out, w.layers = sealed, []io.Closer{sealed}
	}
	compressed, err := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	w.entries, w.layers = archive.NewWriter(compressed), slices.Insert(w.layers, 0, io.Closer(compressed))
	return w, nil
}

func (w *writer) section(s section) error { return writeJSON(w.entries, sectionEntry, s) }

func (w *writer) message(msg *jetstream.RawStreamMsg) error {
	// What steered the message's first publishing would mislead another server.
	maps.DeleteFunc(msg.Header, func(name string, _ []string) bool {
		return strings.HasPrefix(name, "Nats-Batch-") || strings.HasPrefix(name, "Nats-Expected-")
	})
	w.header = w.header[:0]
	if len(msg.Header) > 0 {
		w.header = append(w.header, "NATS/1.0\r\n"...)
		for name, values := range msg.Header {
			for _, value := range values {
				w.header = append(append(append(append(w.header, name...), ": "...), value...), "\r\n"...)
			}
		}
		w.header = append(w.header, "\r\n"...)
	}
	return writeEntry(w.entries, archive.Header{Name: msg.Subject, Sequence: msg.Sequence, Timestamp: msg.Time.UnixNano()}, w.header, msg.Data)
}

// end makes the file whole.
func (w *writer) end(e ending) error {
	payload, _ := json.Marshal(e) // cannot fail
	if len(e.Removed)+len(e.Gaps) == 0 {
		payload = nil
	}
	err := writeEntry(w.entries, archive.Header{Name: endEntry}, nil, payload)
	for _, layer := range w.layers {
		err = errors.Join(err, layer.Close())
	}
	return err
}

func writeJSON[T any](to *archive.Writer, name string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeEntry(to, archive.Header{Name: name, Timestamp: time.Now().UnixNano()}, nil, data)
}

func writeEntry(to *archive.Writer, entry archive.Header, header, payload []byte) error {
	entry.HeaderSize, entry.PayloadSize = int64(len(header)), int64(len(payload))
	err := to.WriteHeader(&entry)
	if err == nil {
		_, err = to.Write(header)
	}
	if err == nil {
		_, err = to.Write(payload)
	}
	return err
}

// reader reads a file. It stands on one entry at a time.
type reader struct {
	entries *archive.Reader
	close   func()
	entry   *archive.Header
	data    bytes.Buffer // the entry's header and payload
}

// newReader returns a reader that stands on the first entry.
func newReader(in io.Reader, keys []string) (*reader, error) {
	buffered := bufio.NewReaderSize(in, 256<<10)
	body := io.Reader(buffered)
	switch line, err := buffered.ReadSlice('\n'); {
	case string(line) == plainLine:
	case string(line) == encryptedLine:
		if body, err = seal.Open(buffered, keys...); errors.Is(err, seal.ErrWrongKey) {
			return nil, ErrKey
		} else if err != nil {
			return nil, damaged(err)
		}
	case err == nil && bytes.HasPrefix(line, []byte(magic)):
		return nil, fmt.Errorf("has format %.20q and this program reads format 1; upgrade it", line[len(magic):len(line)-1])
	default:
		return nil, errors.New("is not a backup of a bridge")
	}
	plain, err := zstd.NewReader(body, zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	r := &reader{entries: archive.NewReader(plain), close: plain.Close}
	if err := r.next(); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *reader) next() (err error) {
	if r.entry, err = r.entries.Next(); err != nil {
		return damaged(err)
	}
	if r.entry.HeaderSize+r.entry.PayloadSize > maxEntry {
		return damaged(errors.New("an entry is too large"))
	}
	r.data.Reset()
	if _, err := r.data.ReadFrom(r.entries); err != nil {
		return damaged(err)
	}
	return nil
}

// messages calls use for each message after the section that r stands on, and
// leaves r on the next section or the end.
func (r *reader) messages(use func(entry archive.Header, header, payload []byte) error) error {
	for {
		if err := r.next(); err != nil || r.entry.Sequence == 0 {
			return err
		}
		data := r.data.Bytes()
		if err := use(*r.entry, data[:r.entry.HeaderSize], data[r.entry.HeaderSize:]); err != nil {
			return err
		}
	}
}

// end checks that r stands on the end, and reads on to the checksum.
func (r *reader) end() error {
	if r.entry.Name != endEntry {
		return damaged(errors.New("an entry is out of place"))
	}
	if _, err := r.entries.Next(); !errors.Is(err, io.EOF) {
		return damaged(errors.Join(errors.New("it does not end as it should"), err))
	}
	return nil
}

func damaged(cause error) error { return fmt.Errorf("%w: %w", ErrDamaged, cause) }

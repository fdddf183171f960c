package consumers

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"time"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/ordering"
)

// The tables of a consumer's journal. docs/consumer-state.md describes them.
const (
	identityTable journal.Table = iota // identityKey: identity
	resourceTable                      // resourceKey: resourceState
	nameTable                          // resourceKey: the resource, for operators
	counterTable                       // counterKey: 64 bits, one for each applied sequence
	taskTable                          // offsetKey with the task's order: task
	letterTable                        // offsetKey: letter
	dropTable                          // offsetKey: one Fate
)

func identityKey(e *event.Event) (key journal.Key) {
	_, _ = base64.RawURLEncoding.Decode(key[:], []byte(e.Key()[:16])) // Key is base64
	return key
}

// resourceKey puts all resources that have one id in one shard, so that an
// operator need not know the source and type to look one up.
func resourceKey(r event.Resource) journal.Key {
	sum := sha256.Sum256(appendResource(make([]byte, 0, 128), r))
	sum[0] = byte(crc32.ChecksumIEEE([]byte(r.ID)))
	return journal.Key(sum[:])
}

// counterKey returns the row and the bit that stand for one sequence of a resource.
func counterKey(resource journal.Key, value int64) (key journal.Key, bit uint64) {
	sum := sha256.Sum256(binary.AppendVarint(resource[:], value>>6))
	return journal.Key(sum[:]), 1 << (value & 63)
}

func offsetKey(offset uint64, order uint32) (key journal.Key) {
	binary.LittleEndian.PutUint64(key[:], offset)
	binary.LittleEndian.PutUint32(key[8:], order)
	return key
}

func keyOffset(key journal.Key) uint64 { return binary.LittleEndian.Uint64(key[:]) }

// rowOffset returns the offset of an identity, a task, a dead letter or a drop.
func rowOffset(table journal.Table, key journal.Key, value []byte) uint64 {
	if table == identityTable {
		return readIdentity(value).offset
	}
	return keyOffset(key)
}

// identity says where an identity was first seen, and with what body.
type identity struct {
	offset uint64
	digest uint32
	// origin is the offset of the lost event that the one at offset stands in for, or 0.
	origin uint64
}

func (i identity) append(to []byte) []byte {
	to = binary.LittleEndian.AppendUint32(binary.AppendUvarint(to, i.offset), i.digest)
	if i.origin == 0 {
		return to
	}
	return binary.AppendUvarint(to, i.origin)
}

func readIdentity(f fields) identity {
	return identity{offset: f.number(), digest: binary.LittleEndian.Uint32(f.take(4)), origin: f.number()}
}

// resourceState is what the ordering rule remembers of a resource that has sequences.
type resourceState struct {
	handed  ordering.Highest
	applied event.Sequence
	// offset is that of the event whose sequence is applied.
	offset uint64
}

func (r resourceState) append(to []byte) []byte {
	last, other := r.handed.Last, r.handed.Other
	to = append(to, byte(last.Kind)<<4|byte(r.applied.Kind))
	to = binary.AppendVarint(to, last.Value)
	to = binary.AppendVarint(to, last.Value-r.applied.Value)
	if to = binary.AppendUvarint(to, r.offset); other.Valid() {
		to = binary.AppendVarint(append(to, byte(other.Kind)), other.Value)
	}
	return to
}

func readResourceState(f fields) (r resourceState) {
	kinds := f.take(1)[0]
	r.handed.Last = event.Sequence{Kind: event.SequenceKind(kinds >> 4), Value: f.signed()}
	r.applied = event.Sequence{Kind: event.SequenceKind(kinds & 15), Value: r.handed.Last.Value - f.signed()}
	if r.offset = f.number(); len(f) > 0 {
		r.handed.Other = event.Sequence{Kind: event.SequenceKind(f.take(1)[0]), Value: f.signed()}
	}
	return r
}

func appendResource(to []byte, r event.Resource) []byte {
	return appendText(appendText(appendText(to, r.Source), r.Type), r.ID)
}

func readResource(f fields) event.Resource {
	return event.Resource{Source: f.text(), Type: f.text(), ID: f.text()}
}

// task is an event that waits in its resource's lane.
type task struct {
	// ticket is the task's place in line.
	ticket, offset uint64
	// order is the number of the operator's order that made the task, and replay
	// that of the replay that it is part of. Both are 0 for a first delivery.
	order, replay uint32
	// event is nil while it is left on disk.
	event *event.Event
	// progress is nil until an attempt leaves something to remember.
	progress *progress
}

type progress struct {
	failures   int
	due        time.Time
	lastError  string
	checkpoint string
	// asked is the part of due that the handler chose, or zero.
	asked time.Time
}

func (t *task) key() journal.Key { return offsetKey(t.offset, t.order) }

// past returns what the attempts so far have left.
func (t *task) past() progress {
	if t.progress == nil {
		return progress{}
	}
	return *t.progress
}

func (t *task) append(to []byte, resource journal.Key) []byte {
	to = append(to, resource[:]...)
	to = binary.AppendUvarint(binary.AppendUvarint(to, t.ticket), uint64(t.replay))
	if t.progress == nil {
		return to
	}
	return t.progress.append(to)
}

func readTask(key journal.Key, f fields) (t task, resource journal.Key) {
	resource = journal.Key(f.take(journal.KeySize))
	t = task{offset: keyOffset(key), order: binary.LittleEndian.Uint32(key[8:]), ticket: f.number(), replay: uint32(f.number())}
	if len(f) > 0 {
		t.progress = new(readProgress(f))
	}
	return t, resource
}

func (p progress) append(to []byte) []byte {
	to = appendTime(binary.AppendUvarint(to, uint64(p.failures)), p.due)
	return appendTime(appendText(appendText(to, p.lastError), p.checkpoint), p.asked)
}

func readProgress(f fields) progress {
	return progress{failures: int(f.number()), due: f.time(), lastError: f.text(), checkpoint: f.text(), asked: f.time()}
}

// letter is a task that was given up.
type letter struct {
	resource journal.Key
	// serial counts the consumer's dead letters from 1.
	serial uint64
	replay uint32
	diedAt time.Time
	progress
}

func (l letter) append(to []byte) []byte {
	to = binary.AppendUvarint(binary.AppendUvarint(append(to, l.resource[:]...), l.serial), uint64(l.replay))
	return l.progress.append(appendTime(to, l.diedAt))
}

func readLetter(f fields) letter {
	l := letter{resource: journal.Key(f.take(journal.KeySize)), serial: f.number(), replay: uint32(f.number()), diedAt: f.time()}
	l.progress = readProgress(f)
	return l
}

func appendText(to []byte, text string) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

// appendTime writes Unix microseconds, rounded up so that no wait is shortened.
func appendTime(to []byte, t time.Time) []byte {
	if t.IsZero() {
		return append(to, 0)
	}
	return binary.AppendVarint(to, t.Add(time.Microsecond-1).UnixMicro())
}

// fields reads a row's value from front to back. Past its end all is zero, so
// a missing row reads as the zero value.
type fields []byte

func (f *fields) take(n int) []byte {
	if len(*f) < n {
		*f = nil
		return make([]byte, n)
	}
	taken := (*f)[:n]
	*f = (*f)[n:]
	return taken
}

func (f *fields) number() uint64 {
	value, n := binary.Uvarint(*f)
	f.take(max(n, 0))
	return value
}

func (f *fields) signed() int64 {
	value, n := binary.Varint(*f)
	f.take(max(n, 0))
	return value
}

func (f *fields) text() string {
	length := f.number()
	return string(f.take(int(min(length, uint64(len(*f))))))
}

func (f *fields) time() time.Time {
	if micros := f.signed(); micros != 0 {
		return time.UnixMicro(micros)
	}
	return time.Time{}
}

package filestore

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/minio/highwayhash"
)

// A block is a run of records, with numbers in little-endian order:
//
//	4  size of the record; the top bit says that it has headers
//	8  sequence; the top bits mark an erased message and a tombstone
//	8  time in Unix nanoseconds
//	2  size of the subject
//	   subject
//	4  size of the headers, if it has any
//	   headers, then body
//	8  checksum of all but the three sizes
const (
	sequenceAt    = 4
	timeAt        = 12
	subjectSizeAt = 20
	subjectAt     = 22
	headerSizeLen = 4
	checksumLen   = 8

	minRecord = subjectAt + checksumLen
	maxRecord = 32 << 20

	headersFlag   = 1 << 31
	erasedFlag    = 1 << 63
	tombstoneFlag = 1 << 62
	// maxSequence is beyond any real stream, and below most random numbers.
	maxSequence = 1 << 48
)

var (
	le           = binary.LittleEndian
	headersStart = []byte("NATS/1.0")
	headersEnd   = []byte("\r\n\r\n")
)

// Message is an intact message in a block. Its slices point into the block.
type Message struct {
	Sequence uint64
	Time     time.Time
	Subject  string
	// Header is in the form in which NATS sends headers, or empty.
	Header, Data []byte
}

// record is the bytes of a block from the start of a record on, at least
// subjectAt of them. It is cut to its size before the checksum is looked at.
type record []byte

func (r record) size() int        { return int(le.Uint32(r) &^ headersFlag) }
func (r record) hasHeaders() bool { return le.Uint32(r)&headersFlag != 0 }
func (r record) subjectEnd() int  { return subjectAt + int(le.Uint16(r[subjectSizeAt:])) }
func (r record) sequence() uint64 { return le.Uint64(r[sequenceAt:]) &^ (erasedFlag | tombstoneFlag) }

func (r record) isMessage() bool {
	return r.sequence() != 0 && r.sequence() == le.Uint64(r[sequenceAt:])
}

// contentAt returns where the headers start, or the body if there are none.
func (r record) contentAt() int {
	if r.hasHeaders() {
		return r.subjectEnd() + headerSizeLen
	}
	return r.subjectEnd()
}

// framed reports whether the sizes at the start are those of some record.
func (r record) framed() bool {
	return r.contentAt()+checksumLen <= r.size() && r.size() <= maxRecord
}

// plausible reports whether the start is unlikely to be random bytes.
func (r record) plausible() bool { return r.framed() && r.sequence() < maxSequence }

func (r record) content() []byte { return r[r.contentAt() : len(r)-checksumLen] }

func (r record) checksum(hash *highwayhash.Digest64) uint64 {
	hash.Reset()
	_, _ = hash.Write(r[sequenceAt:subjectSizeAt])
	_, _ = hash.Write(r[subjectAt:r.subjectEnd()])
	_, _ = hash.Write(r.content())
	return hash.Sum64()
}

// headerSize returns the size of the headers, by the empty line that ends them.
func (r record) headerSize() (size int, found bool) {
	end := bytes.Index(r.content(), headersEnd)
	return end + len(headersEnd), end >= 0
}

// intactAt returns the record that data starts with, or nil if that is damaged.
func intactAt(data []byte, hash *highwayhash.Digest64) record {
	r := record(data)
	if len(r) < minRecord || !r.framed() || r.size() > len(r) {
		return nil
	}
	if r = r[:r.size()]; r.checksum(hash) != le.Uint64(r[len(r)-checksumLen:]) {
		return nil
	}
	if !r.hasHeaders() {
		return r
	}
	// The checksum would let a wrong size move bytes between headers and body.
	stated := uint64(le.Uint32(r[r.subjectEnd():]))
	if size, found := r.headerSize(); stated > uint64(len(r.content())) || found && stated != uint64(size) {
		return nil
	}
	return r
}

// reframe corrects the sizes in data, if it is one record and only they are
// damaged, and reports whether it did.
func reframe(data []byte, hash *highwayhash.Digest64) bool {
	if len(data) < minRecord || len(data) > maxRecord {
		return false
	}
	r := record(bytes.Clone(data))
	le.PutUint32(r, uint32(len(r)))
	if headers := bytes.Index(r[subjectAt:], headersStart); intactAt(r, hash) == nil && headers >= headerSizeLen {
		le.PutUint32(r, uint32(len(r))|headersFlag)
		le.PutUint16(r[subjectSizeAt:], uint16(headers-headerSizeLen))
		if r.framed() {
			size, _ := r.headerSize()
			le.PutUint32(r[r.subjectEnd():], uint32(size))
		}
	}
	if intactAt(r, hash) == nil {
		return false
	}
	copy(data, r)
	return true
}

func (r record) message() Message {
	headers := 0
	if r.hasHeaders() {
		headers = int(le.Uint32(r[r.subjectEnd():]))
	}
	return Message{
		Sequence: r.sequence(),
		Time:     time.Unix(0, int64(le.Uint64(r[timeAt:]))).UTC(),
		Subject:  string(r[subjectAt:r.subjectEnd()]),
		Header:   r.content()[:headers],
		Data:     r.content()[headers:],
	}
}

// encodeMessage undoes [record.message].
func encodeMessage(msg Message, hash *highwayhash.Digest64) []byte {
	r := record(le.AppendUint64(make([]byte, sequenceAt), msg.Sequence))
	r = le.AppendUint64(r, uint64(msg.Time.UnixNano()))
	r = append(le.AppendUint16(r, uint16(len(msg.Subject))), msg.Subject...)
	var flag uint32
	if len(msg.Header) > 0 {
		r, flag = append(le.AppendUint32(r, uint32(len(msg.Header))), msg.Header...), headersFlag
	}
	r = append(append(r, msg.Data...), make([]byte, checksumLen)...)
	le.PutUint32(r, uint32(len(r))|flag)
	le.PutUint64(r[len(r)-checksumLen:], r.checksum(hash))
	return r
}

// tombstone returns a record of the given size that deletes a sequence. One
// for sequence 0 deletes nothing. The padding is random, since known bytes
// would give away the key stream that also covers the damaged original.
func tombstone(size int, sequence uint64, unixNano int64, hash *highwayhash.Digest64) []byte {
	r := record(random(size))
	le.PutUint32(r, uint32(size))
	le.PutUint64(r[sequenceAt:], sequence|tombstoneFlag)
	le.PutUint64(r[timeAt:], uint64(unixNano))
	le.PutUint16(r[subjectSizeAt:], 0)
	le.PutUint64(r[size-checksumLen:], r.checksum(hash))
	return r
}

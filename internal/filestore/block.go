package filestore

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/minio/highwayhash"
)

// maxFiller is the size of the records that cover a long damaged stretch.
const maxFiller = maxRecord / 2

// compressedStart begins a block of a stream that was given NATS's compression.
var compressedStart = []byte("cmp\x01")

// Damage is a stretch of a block, from From up to To, that NATS would not read.
type Damage struct {
	From, To int
	// Reframed says that it is one record of which only a size was wrong, so
	// that nothing is lost.
	Reframed bool
}

// Summary is what reading a block has found.
type Summary struct {
	// Key is the key file that opened the block, or nil.
	Key []byte
	// Records is the number of intact records, and Highest their highest sequence.
	Records int
	Highest uint64
	Damage  []Damage
	// Torn says that the last damage ends the block, and is what a write leaves
	// when the power is cut or the disk is full: part of a record, or zeros.
	Torn bool
	// Trailing is the number of damaged messages that can be made out after the
	// last intact record.
	Trailing uint64
}

// Block is the content of a block's file.
type Block struct {
	Summary
	stream Stream
	number uint32
	hash   *highwayhash.Digest64
	plain  []byte
}

func (s Stream) newBlock(number uint32, plain, keyFile []byte) *Block {
	hash := newHash(fmt.Sprintf("%s-%d", s.Name, number))
	return &Block{Summary: Summary{Key: keyFile}, stream: s, number: number, hash: hash, plain: plain}
}

// Decode checks every record of a block, and takes over data to do so. Of an
// encrypted block's possible key files it uses the first that yields a record.
func (s Stream) Decode(number uint32, data []byte, keyFiles ...[]byte) *Block {
	zeros := len(data) - len(bytes.TrimRight(data, "\x00"))
	if s.StoreKey == "" {
		return s.newBlock(number, data, nil).check(zeros)
	}
	var best *Block
	for _, keyFile := range keyFiles {
		if !s.crypt(number, keyFile, data) {
			continue
		}
		b := s.newBlock(number, data, keyFile).check(zeros)
		if b.Records > 0 {
			return b
		}
		s.crypt(number, keyFile, data)
		if best == nil {
			best = b
		}
	}
	if best == nil {
		best = s.newBlock(number, data, nil)
		if len(data) > 0 {
			best.Damage = []Damage{{To: len(data)}}
		}
	}
	return best
}

// check fills in the summary of a block whose file ends in so many zero bytes.
func (b *Block) check(zeros int) *Block {
	compressed := b.decompress()
	var previous uint64 // the last message
	for at := 0; at < len(b.plain); {
		r := intactAt(b.plain[at:], b.hash)
		if r == nil {
			damage := b.delimit(at, previous)
			b.Damage = append(b.Damage, damage)
			if !damage.Reframed {
				at = damage.To
			}
			continue
		}
		if r.isMessage() {
			previous = r.sequence()
		}
		b.Records, b.Highest = b.Records+1, max(b.Highest, r.sequence())
		at += len(r)
	}
	if len(b.Damage) == 0 {
		return b
	}
	if last := b.Damage[len(b.Damage)-1]; last.To == len(b.plain) && !last.Reframed {
		tail := record(b.plain[last.From:])
		b.Torn = !compressed && (len(tail) <= zeros || len(tail) < subjectAt || tail.plausible() && tail.size() > len(tail))
		for len(tail) >= minRecord && tail.framed() && tail.size() <= len(tail) {
			if tail.subjectEnd() > subjectAt { // a tombstone has no subject
				b.Trailing++
			}
			tail = tail[tail.size():]
		}
	}
	return b
}

// decompress replaces a compressed block with as much of it as can be read.
func (b *Block) decompress() bool {
	rest, found := bytes.CutPrefix(b.plain, compressedStart)
	_, sizeLen := binary.Uvarint(rest)
	if !found || sizeLen <= 0 || len(rest) < sizeLen+checksumLen || intactAt(b.plain, b.hash) != nil {
		return false
	}
	// The last checksum follows the compressed part as it is.
	packed, checksum := rest[sizeLen:len(rest)-checksumLen], rest[len(rest)-checksumLen:]
	plain, _ := io.ReadAll(io.LimitReader(s2.NewReader(bytes.NewReader(packed)), 2*maxRecord))
	if len(plain) > 0 {
		b.plain = append(plain, checksum...)
	}
	return len(plain) > 0
}

// delimit finds the end of the damage that starts where a record should.
func (b *Block) delimit(from int, previous uint64) Damage {
	to := b.nextIntact(from+minRecord, previous)
	if reframe(b.plain[from:to], b.hash) {
		return Damage{From: from, To: to, Reframed: true}
	}
	// A body may hold bytes that pass for a record. So where the damaged record's
	// own size is borne out, nothing inside it counts.
	if r := record(b.plain[from:]); len(r) >= minRecord && r.framed() && from+r.size() > to {
		switch end := from + r.size(); {
		case end > len(b.plain) && r.plausible() && (previous == 0 || r.sequence() == previous+1):
			to = len(b.plain)
		case end == len(b.plain) || end < len(b.plain) && intactAt(b.plain[end:], b.hash) != nil:
			to = end
		}
	}
	return Damage{From: from, To: to}
}

// nextIntact returns where the next intact record starts, or the block's size.
func (b *Block) nextIntact(from int, previous uint64) int {
	for at := from; at+minRecord <= len(b.plain); at++ {
		r := record(b.plain[at:])
		if r.plausible() && (!r.isMessage() || r.sequence() > previous) && intactAt(r, b.hash) != nil {
			return at
		}
	}
	return len(b.plain)
}

// lost returns the stretches that hold nothing usable.
func (b *Block) lost() []Damage {
	return slices.DeleteFunc(slices.Clone(b.Damage), func(d Damage) bool { return d.Reframed })
}

// Messages yields the intact messages, also those that a tombstone has deleted.
func (b *Block) Messages() iter.Seq[Message] {
	return func(yield func(Message) bool) {
		at := 0
		for _, gap := range append(b.lost(), Damage{From: len(b.plain)}) {
			for at < gap.From {
				r := record(b.plain[at:])
				if r = r[:r.size()]; r.isMessage() && !yield(r.message()) {
					return
				}
				at += len(r)
			}
			at = gap.To
		}
	}
}

// DamageID tells this damage from any other, and stays the same as the block
// grows. With ignoreTorn it leaves out a torn end.
func (b *Block) DamageID(ignoreTorn bool) string {
	digest := sha256.New()
	for i, damage := range b.Damage {
		if !ignoreTorn || !b.Torn || i < len(b.Damage)-1 {
			digest.Write(le.AppendUint64(nil, uint64(damage.From)))
			digest.Write(b.plain[damage.From:damage.To])
		}
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:6])
}

// Mended returns a file that NATS reads whole, with every intact record. Each
// stays where it is, so that no part of the key stream covers two messages, and
// the damage between them is covered with records that mean nothing.
func (b *Block) Mended() []byte {
	var data []byte
	at := 0
	for _, gap := range b.lost() {
		data = append(data, b.plain[at:gap.From]...)
		for left := gap.To - gap.From; left > 0; {
			size := max(left, minRecord) // only the end of a block can be shorter
			if size > maxFiller+minRecord {
				size = maxFiller
			}
			data = append(data, tombstone(size, 0, 0, b.hash)...)
			left -= size
		}
		at = gap.To
	}
	data = append(data, b.plain[at:]...)
	b.stream.crypt(b.number, b.Key, data)
	return data
}

// Placeholder returns a block, and its key file if it needs one, that holds no
// message and makes NATS go on after the sequence last.
func (s Stream) Placeholder(number uint32, last uint64) (data, keyFile []byte) {
	if s.StoreKey != "" {
		keyFile = s.newKeyFile(s.blockOwner(number))
	}
	data = tombstone(minRecord, last, time.Now().UnixNano(), s.newBlock(number, nil, nil).hash)
	s.crypt(number, keyFile, data)
	return data, keyFile
}

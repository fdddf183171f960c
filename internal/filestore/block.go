package filestore

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/minio/highwayhash"
)

// sectorSize is the least that a disk writes whole.
const sectorSize = 512

// compressedStart begins a block of a stream that was given NATS's compression.
var compressedStart = []byte("cmp\x01")

// Damage is a stretch of a block, from From up to To, that NATS would not read.
type Damage struct {
	From, To int
	// Reframed says that it is one record of which only a size was wrong, so
	// that nothing is lost.
	Reframed bool
	// Ambiguous says that it holds what look like intact records. They are either
	// part of a body, or real ones after a record that states a wrong size.
	Ambiguous bool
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
	// when the power is cut or the disk is full: part of a record, zeros, or both.
	Torn bool
	// Doubtful says that other damage would look the same as this torn end.
	Doubtful bool
	// Trailing is the number of damaged messages that can be made out after the
	// last intact record.
	Trailing uint64
}

// Ambiguous reports whether any of the damage is.
func (s Summary) Ambiguous() bool {
	return slices.ContainsFunc(s.Damage, func(d Damage) bool { return d.Ambiguous })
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
		if b.Records > 0 || b.Ambiguous() {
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
		cut := len(tail) <= zeros || len(tail) < subjectAt || tail.plausible() && tail.size() > len(tail)
		b.Torn = !compressed && (cut || b.endsInZeros(last.From, zeros))
		b.Doubtful = b.Torn && (!cut || last.Ambiguous)
		for !b.Torn && len(tail) >= minRecord && tail.framed() && tail.size() <= len(tail) {
			if tail.subjectEnd() > subjectAt { // a tombstone has no subject
				b.Trailing++
			}
			tail = tail[tail.size():]
		}
	}
	return b
}

// endsInZeros reports whether the zeros that end the file start inside the record
// at from, and cover more than its checksum could have by chance.
func (b *Block) endsInZeros(from, zeros int) bool {
	r, written := record(b.plain[from:]), len(b.plain)-zeros
	if written-from < subjectAt {
		return true
	}
	end := from + r.size()
	lastSector := (end - 1) / sectorSize * sectorSize
	return r.plausible() && written <= max(end-checksumLen, lastSector)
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
		end := from + r.size()
		cut := end > len(b.plain) && r.plausible() && (previous == 0 || r.sequence() == previous+1)
		followed := end == len(b.plain) || end < len(b.plain) && intactAt(b.plain[end:], b.hash) != nil
		if end = min(end, len(b.plain)); (cut || followed) && !b.recordEndsAt(to, end, previous) {
			return Damage{From: from, To: end, Ambiguous: to < end}
		}
	}
	return Damage{From: from, To: to}
}

// recordEndsAt reports whether one of the intact records after from ends just at
// end. One inside a body would be followed by the checksum of that body.
func (b *Block) recordEndsAt(from, end int, previous uint64) bool {
	for at, r := range b.intactBetween(from, end, previous) {
		if at+len(r) == end {
			return true
		}
	}
	return false
}

// intactBetween yields whatever passes for a record in a stretch, with its position.
func (b *Block) intactBetween(from, to int, previous uint64) iter.Seq2[int, record] {
	return func(yield func(int, record) bool) {
		for at := b.nextIntact(from, previous); at < to; {
			r := intactAt(b.plain[at:], b.hash)
			if !yield(at, r) {
				return
			}
			at = b.nextIntact(at+len(r), previous)
		}
	}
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

// Salvage yields the intact messages, and then those in ambiguous stretches whose
// sequences follow that of the damaged record. It is for messages known to be lost.
func (b *Block) Salvage() iter.Seq[Message] {
	return func(yield func(Message) bool) {
		for msg := range b.Messages() {
			if !yield(msg) {
				return
			}
		}
		for _, gap := range b.Damage {
			if !gap.Ambiguous {
				continue
			}
			for _, r := range b.intactBetween(gap.From+minRecord, gap.To, record(b.plain[gap.From:]).sequence()) {
				if r.isMessage() && !yield(r.message()) {
					return
				}
			}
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

package filestore

import "time"

// maxFiller is the size of the records that cover a long damaged stretch.
const maxFiller = maxRecord / 2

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
	return s.seal(number, tombstone(minRecord, last, time.Now().UnixNano(), s.newBlock(number, nil, nil).hash))
}

// Encode returns a block of messages, and its key file if it needs one.
func (s Stream) Encode(number uint32, messages []Message) (data, keyFile []byte) {
	hash := s.newBlock(number, nil, nil).hash
	for _, msg := range messages {
		data = append(data, encodeMessage(msg, hash)...)
	}
	return s.seal(number, data)
}

// seal encrypts a new block in place with a key of its own, if the store is encrypted.
func (s Stream) seal(number uint32, plain []byte) (data, keyFile []byte) {
	if s.StoreKey != "" {
		keyFile = s.newKeyFile(s.blockOwner(number))
	}
	s.crypt(number, keyFile, plain)
	return plain, keyFile
}

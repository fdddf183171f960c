package journal

import (
	"encoding/binary"
	"errors"
)

const (
	// KeySize is the length of a [Key].
	KeySize = 12
	// MaxTables is one more than the highest [Table].
	MaxTables = 8

	shardsPerTable = 32
	maxShards      = MaxTables * shardsPerTable
)

// Table numbers one of a journal's maps.
type Table uint8

// Key names a row of a table. Its first byte chooses its shard.
type Key [KeySize]byte

// Shard is the part of a table that is stored under one subject.
type Shard uint8

// Shard returns the shard that holds key.
func (t Table) Shard(key Key) Shard { return Shard(t)*shardsPerTable + Shard(key[0]%shardsPerTable) }

func (s Shard) table() Table { return Table(s / shardsPerTable) }

// Rows is an encoded run of changes: for each a table, a key, a length and a
// value. An empty value deletes the row.
type Rows []byte

// Append adds one change.
func (r Rows) Append(table Table, key Key, value []byte) Rows {
	return appendRow(append(r, byte(table)), key, value)
}

var errCutShort = errors.New("rows are cut short or damaged")

// Each calls visit with the changes in order, as far as they can be read.
func (r Rows) Each(visit func(table Table, key Key, value []byte)) error {
	for len(r) > 0 {
		value, size := rowAt(r[1:])
		if size == 0 || r[0] >= MaxTables {
			return errCutShort
		}
		visit(Table(r[0]), Key(r[1:]), value)
		r = r[1+size:]
	}
	return nil
}

func appendRow(to []byte, key Key, value []byte) []byte {
	return append(binary.AppendUvarint(append(to, key[:]...), uint64(len(value))), value...)
}

// rowAt returns the value and the whole size of the row that data starts with,
// or a size of 0 if it is incomplete.
func rowAt(data []byte) (value []byte, size int) {
	if len(data) <= KeySize {
		return nil, 0
	}
	length, n := binary.Uvarint(data[KeySize:])
	start := KeySize + n
	if n <= 0 || length > uint64(len(data)-start) {
		return nil, 0
	}
	return data[start : start+int(length)], start + int(length)
}

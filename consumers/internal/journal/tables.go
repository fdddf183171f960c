package journal

import (
	"hash/maphash"
	"iter"
	"slices"
)

// Tables holds rows in memory. The zero value is empty.
//
// A consumer keeps a row or two for every event that it has ever seen, so rows
// are packed end to end in small buckets: a Go map would take three times the
// memory, all of it for the collector to scan.
type Tables struct {
	shards [maxShards]hashTable
}

// Get returns the value of a row, or nil. It is good until the next change.
func (t *Tables) Get(table Table, key Key) []byte {
	h := &t.shards[table.Shard(key)]
	if h.rows == 0 {
		return nil
	}
	value, _, _ := find(*h.bucket(key), key)
	return value
}

// Put sets the value of a row, or deletes the row if value is empty.
func (t *Tables) Put(table Table, key Key, value []byte) {
	t.shards[table.Shard(key)].put(key, value)
}

// Apply makes a run of changes.
func (t *Tables) Apply(rows Rows) error { return rows.Each(t.Put) }

// All yields the rows of a table in no particular order. The tables must not
// change meanwhile.
func (t *Tables) All(table Table) iter.Seq2[Key, []byte] {
	return func(yield func(Key, []byte) bool) {
		for _, shard := range table.Shards() {
			if !t.shards[shard].each(yield) {
				return
			}
		}
	}
}

// Clear forgets all rows of a table.
func (t *Tables) Clear(table Table) {
	for _, shard := range table.Shards() {
		t.shards[shard] = hashTable{}
	}
}

// rows returns the rows of a shard, encoded.
func (t *Tables) rows(shard Shard) (rows Rows) {
	t.shards[shard].each(func(key Key, value []byte) bool {
		rows = rows.Append(shard.table(), key, value)
		return true
	})
	return rows
}

// Shards returns all shards of a table.
func (t Table) Shards() []Shard {
	shards := make([]Shard, shardsPerTable)
	for i := range shards {
		shards[i] = t.Shard(Key{byte(i)})
	}
	return shards
}

const rowsPerBucket = 16

var seed = maphash.MakeSeed()

type hashTable struct {
	buckets [][]byte
	rows    int
}

func (h *hashTable) bucket(key Key) *[]byte {
	return &h.buckets[maphash.Comparable(seed, key)&uint64(len(h.buckets)-1)]
}

func (h *hashTable) put(key Key, value []byte) {
	if h.rows >= len(h.buckets)*rowsPerBucket {
		h.grow()
	}
	bucket := h.bucket(key)
	if old, start, end := find(*bucket, key); old != nil {
		*bucket = slices.Delete(*bucket, start, end)
		h.rows--
	}
	if len(value) > 0 {
		add(bucket, key, value)
		h.rows++
	}
}

func (h *hashTable) grow() {
	old := *h
	h.buckets = make([][]byte, max(1, 2*len(old.buckets)))
	old.each(func(key Key, value []byte) bool {
		add(h.bucket(key), key, value)
		return true
	})
}

func (h *hashTable) each(yield func(Key, []byte) bool) bool {
	for _, bucket := range h.buckets {
		for len(bucket) > 0 {
			value, size := rowAt(bucket)
			if !yield(Key(bucket), value) {
				return false
			}
			bucket = bucket[size:]
		}
	}
	return true
}

// add appends a row, growing the bucket by a little where append would double it.
func add(bucket *[]byte, key Key, value []byte) {
	const spare = 64
	if need := len(*bucket) + KeySize + 1 + len(value); need > cap(*bucket) {
		*bucket = append(slices.Grow([]byte(nil), need+spare), *bucket...)
	}
	*bucket = appendRow(*bucket, key, value)
}

// find returns the value of key in a bucket and where its row starts and ends.
func find(bucket []byte, key Key) (value []byte, start, end int) {
	for start < len(bucket) {
		value, size := rowAt(bucket[start:])
		if Key(bucket[start:]) == key {
			return value, start, start + size
		}
		start += size
	}
	return nil, 0, 0
}

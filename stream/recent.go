package stream

import (
	"hash/maphash"
	"sync/atomic"
)

// recentBodies holds 64-bit keyed hashes of the bodies that this process stored
// last. It spares most retries a read of the original, for which the server
// would load a whole block of the stream.
type recentBodies struct {
	seed  maphash.Seed
	slots []atomic.Uint64 // by offset
}

func newRecentBodies() recentBodies {
	return recentBodies{seed: maphash.MakeSeed(), slots: make([]atomic.Uint64, 1<<19)}
}

func (r recentBodies) locate(offset uint64, body []byte) (slot *atomic.Uint64, hash uint64) {
	return &r.slots[offset%uint64(len(r.slots))], maphash.Bytes(r.seed, body) ^ offset
}

func (r recentBodies) add(offset uint64, body []byte) {
	slot, hash := r.locate(offset, body)
	slot.Store(hash)
}

// has reports whether body is known to be the one at offset.
func (r recentBodies) has(offset uint64, body []byte) bool {
	slot, hash := r.locate(offset, body)
	return slot.Load() == hash
}

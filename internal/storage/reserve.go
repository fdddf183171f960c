package storage

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bridge/bridge/internal/datadir"
)

const (
	// A full reserve lets pruning copy the largest event, or copy a block's worth
	// and have NATS rewrite half a block. On a small disk it is a share of that.
	maxReserve       = 40 << 20
	reserveDiskShare = 8
	// While the disk is far from its floor, a small store makes do with a share
	// of its own size.
	minReserve        = 2 << 20
	reserveStoreShare = 8
	farFromFloor      = 1 << 30
	// leastFree is what the reserve leaves free in any case.
	leastFree = 1 << 20
	// loanTime ends the loan to a prune that has died.
	loanTime = time.Minute
)

// reserve keeps room on the disk for pruning, whatever else fills it.
type reserve struct {
	dir   datadir.Dir
	floor int64 // as configured
	// target is the size that the reserve should have.
	target atomic.Int64

	mu        sync.Mutex
	lentUntil time.Time
}

// measure counts the reserve as taken even while it is lent, so that new events
// never use up its room.
func (r *reserve) measure() (Disk, error) {
	disk, err := measureDisk(string(r.dir), r.floor)
	disk.Free = max(disk.Free-r.shortfall(), 0)
	return disk, err
}

func (r *reserve) shortfall() int64 { return max(r.target.Load()-r.dir.Reserve(), 0) }

func fullReserve(disk Disk) int64 { return min(disk.total/reserveDiskShare, maxReserve) }

// refill grows the reserve, unless it is lent, for a store of the given size. It
// leaves room for consumers' state.
func (r *reserve) refill(storeSize int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	disk, err := measureDisk(string(r.dir), r.floor)
	if err != nil {
		return
	}
	target := fullReserve(disk)
	if disk.Free > disk.Floor+farFromFloor {
		// Whole steps keep it from growing with each event.
		target = min(target, max(storeSize/reserveStoreShare/minReserve, 1)*minReserve)
	}
	r.target.Store(target)
	spare := disk.Free - max(min(disk.Floor/2, target), leastFree)
	if growth := min(r.shortfall(), spare); growth > 0 && time.Now().After(r.lentUntil) {
		_ = r.dir.GrowReserve(growth) // the next call tries again
		r.dir.HandOver()
	}
}

// lend gives the reserve to the disk if that is short of room, and returns the
// room. It calls freeMore if the reserve was not enough.
func (r *reserve) lend(freeMore func()) (room int64, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lentUntil = time.Now().Add(loanTime)
	disk, err := measureDisk(string(r.dir), r.floor)
	for _, free := range []func(){func() { r.dir.DrawReserve(math.MaxInt64) }, freeMore} {
		if err == nil && disk.writable < fullReserve(disk) {
			free()
			disk, err = measureDisk(string(r.dir), r.floor)
		}
	}
	return disk.writable, err
}

func (r *reserve) takeBack() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lentUntil = time.Time{}
}

func (r *reserve) lent() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Now().Before(r.lentUntil)
}

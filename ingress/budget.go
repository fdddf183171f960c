package ingress

import (
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// minBudget is the memory for bodies over smallBody, unless two of the
	// largest allowed need more.
	minBudget = 48 << 20
	// Bodies over largeBody leave headroom free, so that they never crowd out
	// the sizes that senders usually send.
	largeBody = 1 << 20
	headroom  = 12 << 20
	// slowUpload is the age at which an upload must yield to one that waits.
	slowUpload = time.Second
	// maxRoomWait keeps the answer inside the shortest deadline of a sender.
	maxRoomWait = 2 * time.Second
	roomPoll    = 5 * time.Millisecond
)

// budget bounds the memory that large bodies hold, verified or not.
type budget struct {
	mu      sync.Mutex
	total   int
	used    int
	reading []*upload // those still arriving, oldest first
}

func (b *budget) fit(largestBody int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.total = max(minBudget, 2*(largestBody+1)+headroom)
}

// upload is one request's share of a budget.
type upload struct {
	budget   *budget
	conn     net.Conn
	patience time.Duration

	held    int
	since   time.Time
	evicted bool
}

// reserve raises the share to size. If there is no room it cuts off slow
// uploads, and gives up when that brings none in time.
func (u *upload) reserve(size int) bool {
	for start := time.Now(); time.Since(start) < maxRoomWait; time.Sleep(roomPoll) {
		if granted, evicted := u.try(size); granted || evicted {
			return granted
		}
	}
	return false
}

func (u *upload) try(size int) (granted, evicted bool) {
	b := u.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if u.evicted {
		return false, true
	}
	missing := b.used + size - u.held - b.total
	if size > largeBody {
		missing += headroom
	}
	if missing <= 0 {
		if u.held == 0 {
			u.since = time.Now()
			b.reading = append(b.reading, u)
			_ = u.conn.SetReadDeadline(u.since.Add(u.patience))
		}
		b.used += size - u.held
		u.held = size
		return true, false
	}
	for _, other := range b.reading {
		if missing <= 0 || time.Since(other.since) < slowUpload {
			break
		}
		if other != u {
			other.evicted = true
			_ = other.conn.SetReadDeadline(time.Now())
			missing -= other.held
		}
	}
	return false, false
}

// finish says that reading is over, and reports whether it was cut off.
func (u *upload) finish() (evicted bool) {
	if u.held == 0 {
		return false
	}
	b := u.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reading = slices.DeleteFunc(b.reading, func(other *upload) bool { return other == u })
	return u.evicted
}

// release gives the share back.
func (u *upload) release() {
	if u.held == 0 {
		return
	}
	u.finish()
	u.budget.mu.Lock()
	defer u.budget.mu.Unlock()
	u.budget.used -= u.held
}

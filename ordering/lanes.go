package ordering

import (
	"container/heap"
	"iter"
	"time"
)

// Lanes keeps a queue of items for each key, and lends out each queue to one
// taker at a time. A lane is either ready, asleep or taken, and exists only
// while it is taken or has items. The zero value is ready to use. It is not
// safe for concurrent use.
type Lanes[K comparable, T any] struct {
	byKey  map[K]*Lane[K, T]
	ready  []*Lane[K, T]
	asleep sleepers[K, T]
	// woke is whether the last lane taken had been asleep.
	woke bool
}

// Lane is the queue of one key.
type Lane[K comparable, T any] struct {
	Key K
	// Items are in the order in which they were pushed.
	Items []T
}

// Head returns the first item. The pointer is good until the next push or pop.
func (l *Lane[K, T]) Head() *T { return &l.Items[0] }

// Pop removes the first item. Only the lane's taker may call it.
func (l *Lane[K, T]) Pop() {
	clear(l.Items[:1])
	l.Items = l.Items[1:]
}

// Push adds an item to the lane of key and returns that lane. If the item opens
// the lane, the lane sleeps until due, or is ready at once if due is zero.
func (ls *Lanes[K, T]) Push(key K, item T, due time.Time) *Lane[K, T] {
	if lane, found := ls.byKey[key]; found {
		lane.Items = append(lane.Items, item)
		return lane
	}
	if ls.byKey == nil {
		ls.byKey = map[K]*Lane[K, T]{}
	}
	lane := &Lane[K, T]{Key: key, Items: []T{item}}
	ls.byKey[key] = lane
	ls.Return(lane, due)
	return lane
}

// Take returns a lane that is ready or has slept enough, or nil. The two kinds
// take turns, so that a crowd of retries does not keep new work waiting.
func (ls *Lanes[K, T]) Take(now time.Time) *Lane[K, T] {
	due := len(ls.asleep) > 0 && !ls.asleep[0].until.After(now)
	switch {
	case due && (!ls.woke || len(ls.ready) == 0):
		ls.woke = true
		return heap.Pop(&ls.asleep).(sleeper[K, T]).lane
	case len(ls.ready) > 0:
		lane := ls.ready[0]
		ls.woke, ls.ready[0], ls.ready = false, nil, ls.ready[1:]
		return lane
	default:
		return nil
	}
}

// Return gives back a taken lane, which sleeps until due unless that is zero.
func (ls *Lanes[K, T]) Return(lane *Lane[K, T], due time.Time) {
	switch {
	case len(lane.Items) == 0:
		delete(ls.byKey, lane.Key)
	case due.IsZero():
		ls.ready = append(ls.ready, lane)
	default:
		heap.Push(&ls.asleep, sleeper[K, T]{lane, due})
	}
}

// NextWake returns the earliest time at which a sleeping lane is due.
func (ls *Lanes[K, T]) NextWake() (time.Time, bool) {
	if len(ls.asleep) == 0 {
		return time.Time{}, false
	}
	return ls.asleep[0].until, true
}

// Awake returns the number of lanes that are ready or taken.
func (ls *Lanes[K, T]) Awake() int { return len(ls.byKey) - len(ls.asleep) }

// All yields every item of every lane, in no particular order.
func (ls *Lanes[K, T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, lane := range ls.byKey {
			for _, item := range lane.Items {
				if !yield(item) {
					return
				}
			}
		}
	}
}

type sleeper[K comparable, T any] struct {
	lane  *Lane[K, T]
	until time.Time
}

// sleepers is a heap with the earliest first.
type sleepers[K comparable, T any] []sleeper[K, T]

func (s sleepers[K, T]) Len() int           { return len(s) }
func (s sleepers[K, T]) Less(i, j int) bool { return s[i].until.Before(s[j].until) }
func (s sleepers[K, T]) Swap(i, j int)      { s[i], s[j] = s[j], s[i] }
func (s *sleepers[K, T]) Push(x any)        { *s = append(*s, x.(sleeper[K, T])) }

func (s *sleepers[K, T]) Pop() any {
	end := len(*s) - 1
	last := (*s)[end]
	clear((*s)[end:])
	*s = (*s)[:end]
	return last
}

// Find returns the lane of key, or nil if there is none. It does not take the lane.
func (ls *Lanes[K, T]) Find(key K) *Lane[K, T] { return ls.byKey[key] }

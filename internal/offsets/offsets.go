// Package offsets holds sets of stream offsets as runs of consecutive ones, so
// that a set of millions takes a few bytes.
package offsets

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
)

// Run is the offsets from From to To, both included.
type Run struct{ From, To uint64 }

// Count returns the number of offsets in the run.
func (r Run) Count() uint64 { return r.To - r.From + 1 }

func (r Run) String() string {
	if r.From == r.To {
		return fmt.Sprint(r.From)
	}
	return fmt.Sprintf("%d to %d", r.From, r.To)
}

// Set is a sorted list of runs that neither touch nor overlap. Offsets count
// from 1. Only [Set.Append] changes a set; the other methods return a new one.
type Set []Run

// Between returns the offsets from one to another, both included.
func Between(from, to uint64) Set {
	if from = max(from, 1); from > to {
		return nil
	}
	return Set{{from, to}}
}

// Of returns the set of the given offsets, which may be in any order.
func Of(offsets ...uint64) (s Set) {
	for _, offset := range slices.Sorted(slices.Values(offsets)) {
		s.Append(offset)
	}
	return s
}

// Append adds an offset that is not below any in the set.
func (s *Set) Append(offset uint64) {
	if offset > 0 {
		s.appendRun(Run{offset, offset})
	}
}

func (s *Set) appendRun(r Run) {
	if n := len(*s); n > 0 && r.From-1 <= (*s)[n-1].To {
		(*s)[n-1].To = max((*s)[n-1].To, r.To)
		return
	}
	*s = append(*s, r)
}

// Count returns the number of offsets in the set.
func (s Set) Count() (count uint64) {
	for _, r := range s {
		count += r.Count()
	}
	return count
}

// First returns the lowest offset, or 0 if there is none.
func (s Set) First() uint64 {
	if len(s) == 0 {
		return 0
	}
	return s[0].From
}

// Last returns the highest offset, or 0 if there is none.
func (s Set) Last() uint64 {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1].To
}

// Has reports whether an offset is in the set.
func (s Set) Has(offset uint64) bool { return s.Overlaps(Run{offset, offset}) }

// Overlaps reports whether any offset of a run is in the set.
func (s Set) Overlaps(run Run) bool {
	i, _ := slices.BinarySearchFunc(s, run.From, func(r Run, offset uint64) int { return cmp.Compare(r.To, offset) })
	return i < len(s) && s[i].From <= run.To
}

// All yields the offsets in rising order.
func (s Set) All() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for _, r := range s {
			for i := range r.Count() {
				if !yield(r.From + i) {
					return
				}
			}
		}
	}
}

// Head returns the lowest n offsets.
func (s Set) Head(n uint64) (head Set) {
	for ; n > 0 && len(s) > 0; s = s[1:] {
		count := min(n, s[0].Count())
		head, n = append(head, Run{s[0].From, s[0].From + count - 1}), n-count
	}
	return head
}

// Union returns the offsets that are in either set.
func (s Set) Union(other Set) (union Set) {
	for len(s) > 0 || len(other) > 0 {
		if len(s) == 0 || len(other) > 0 && other[0].From < s[0].From {
			s, other = other, s
		}
		union.appendRun(s[0])
		s = s[1:]
	}
	return union
}

// Intersect returns the offsets that are in both sets.
func (s Set) Intersect(other Set) (both Set) {
	for len(s) > 0 && len(other) > 0 {
		if other[0].To < s[0].To {
			s, other = other, s
		}
		both = append(both, Between(max(s[0].From, other[0].From), s[0].To)...)
		s = s[1:]
	}
	return both
}

// Without returns the offsets that are in s and not in other.
func (s Set) Without(other Set) Set {
	var rest Set
	var end uint64
	for _, r := range other {
		rest, end = append(rest, Between(end+1, r.From-1)...), r.To
	}
	if end < math.MaxUint64 {
		rest = append(rest, Run{end + 1, math.MaxUint64})
	}
	return s.Intersect(rest)
}

// String lists the first few runs, for a message.
func (s Set) String() string {
	const shown = 5
	var runs []string
	for _, r := range s[:min(len(s), shown)] {
		runs = append(runs, r.String())
	}
	if len(s) > shown {
		runs = append(runs, fmt.Sprintf("and more up to %d", s.Last()))
	}
	return strings.Join(runs, ", ")
}

// Describe returns "offset 5" or "offsets 5 to 9, 12".
func (s Set) Describe() string {
	if s.Count() == 1 {
		return "offset " + s.String()
	}
	return "offsets " + s.String()
}

// MarshalJSON writes the runs as [[from, to], …].
func (s Set) MarshalJSON() ([]byte, error) {
	pairs := make([][2]uint64, len(s))
	for i, r := range s {
		pairs[i] = [2]uint64{r.From, r.To}
	}
	return json.Marshal(pairs)
}

// UnmarshalJSON reads what [Set.MarshalJSON] wrote.
func (s *Set) UnmarshalJSON(data []byte) error {
	var pairs [][2]uint64
	if err := json.Unmarshal(data, &pairs); err != nil {
		return err
	}
	*s = nil
	for _, pair := range pairs {
		if pair[0] <= s.Last() || pair[1] < pair[0] {
			return fmt.Errorf("the offsets %d to %d are out of order", pair[0], pair[1])
		}
		s.appendRun(Run{pair[0], pair[1]})
	}
	return nil
}

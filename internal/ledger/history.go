package ledger

import (
	"cmp"
	"crypto/rand"
	"math"
	"slices"

	"github.com/bridge/bridge/internal/offsets"
)

// Era is a stretch of a store's life: from its creation, or from a restore, which
// gives the offsets after the backup's to other messages.
type Era struct {
	ID string `json:"id"`
	// Events and Quarantine are the last offsets from before the era.
	Events     uint64 `json:"events,omitempty"`
	Quarantine uint64 `json:"quarantine,omitempty"`
}

// Lineage is a store's eras, oldest first.
type Lineage []Era

// Next returns the lineage with a new era that follows the given offsets.
func (l Lineage) Next(events, quarantine uint64) Lineage {
	return append(slices.Clip(l), Era{rand.Text(), events, quarantine})
}

// Shared returns the offset of a part up to which two lineages have the same
// messages, and false if they have no era in common.
func (l Lineage) Shared(other Lineage, part Part) (through uint64, related bool) {
	common := 0
	for common < min(len(l), len(other)) && l[common].ID == other[common].ID {
		common++
	}
	through = math.MaxUint64
	for _, era := range slices.Concat(l[common:], other[common:]) {
		if part == Events {
			through = min(through, era.Events)
		} else {
			through = min(through, era.Quarantine)
		}
	}
	return through, common > 0
}

// Move says that Count events which first had the offsets from Original on were
// stored again from Copy on.
type Move struct {
	Original uint64 `json:"original"`
	Copy     uint64 `json:"copy"`
	Count    uint64 `json:"count"`
}

// AppendMove adds the move of one event, to the last of moves if it continues that.
func AppendMove(moves []Move, original, copied uint64) []Move {
	if n := len(moves) - 1; n >= 0 && moves[n].Original+moves[n].Count == original && moves[n].Copy+moves[n].Count == copied {
		moves[n].Count++
		return moves
	}
	return append(moves, Move{original, copied, 1})
}

// Copies returns the offsets that the events have now.
func (m Move) Copies() offsets.Run { return offsets.Run{From: m.Copy, To: m.Copy + m.Count - 1} }

func distinct(moves []Move) []Move {
	return slices.Compact(slices.SortedFunc(slices.Values(moves), func(a, b Move) int {
		return cmp.Or(cmp.Compare(a.Copy, b.Copy), cmp.Compare(a.Original, b.Original), cmp.Compare(a.Count, b.Count))
	}))
}

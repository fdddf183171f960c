package ledger

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bridge/bridge/internal/offsets"
)

// Part names a stream whose offsets the ledger accounts for.
type Part string

// The parts.
const (
	Events     Part = "events"
	Quarantine Part = "quarantine"
)

// Parts lists them.
var Parts = []Part{Events, Quarantine}

// Counted returns "1 event" or "2 quarantined requests".
func (p Part) Counted(n uint64) string {
	noun := "event"
	if p == Quarantine {
		noun = "quarantined request"
	}
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Account is what became of the offsets of one stream. Every field only grows,
// so entries from several processes combine in any order.
type Account struct {
	// Mark is an offset up to which the stream is known to have been synced.
	Mark uint64 `json:"mark,omitempty"`
	// Floor is the lowest offset that has not been pruned. It is 0 until the
	// ledger has been opened for the stream.
	Floor uint64 `json:"floor,omitempty"`
	// Removed were deleted on request, or skipped, and are no loss.
	Removed offsets.Set `json:"removed,omitempty"`
	// Skipped are those of them that were passed over after a lost tail.
	Skipped offsets.Set `json:"skipped,omitempty"`
	// Missing were found gone or unreadable. Of those, Recovered are stored again
	// at other offsets, and Accepted were given up by an operator.
	Missing   offsets.Set `json:"missing,omitempty"`
	Recovered offsets.Set `json:"recovered,omitempty"`
	Accepted  offsets.Set `json:"accepted,omitempty"`
	// Reused were given to a second message by a server that had lost the first.
	// The second was refused and deleted, but NATS may still know its id.
	Reused offsets.Set `json:"reused,omitempty"`
}

// Lost returns the missing offsets that are neither recovered nor accepted.
func (a Account) Lost() offsets.Set { return a.Missing.Without(a.Recovered).Without(a.Accepted) }

// Expected returns the offsets up to last that the stream should hold.
func (a Account) Expected(last uint64) offsets.Set {
	return offsets.Between(a.Floor, last).Without(a.Removed).Without(a.Missing)
}

// RemovedOnRequest reports whether the message that had an offset was pruned or deleted.
func (a Account) RemovedOnRequest(offset uint64) bool {
	return (offset < a.Floor || a.Removed.Has(offset)) && !a.Missing.Has(offset) && !a.Reused.Has(offset)
}

func (a *Account) sets() []*offsets.Set {
	return []*offsets.Set{&a.Removed, &a.Skipped, &a.Missing, &a.Recovered, &a.Accepted, &a.Reused}
}

func (a *Account) add(other Account) {
	a.Mark, a.Floor = max(a.Mark, other.Mark), max(a.Floor, other.Floor)
	for i, added := range other.sets() {
		if set := a.sets()[i]; len(*added) > 0 {
			*set = set.Union(*added)
		}
	}
}

// Progress is how far a consumer had got. It is kept apart from the consumer's
// own state, to show when that has gone back, and to rebuild it.
type Progress struct {
	// Entry is the number of the journal entry that this describes.
	Entry uint64 `json:"entry"`
	// Position is the last offset read. Each selected event up to it is finished,
	// unless it is among Unfinished or Dead.
	Position   uint64      `json:"position"`
	Unfinished offsets.Set `json:"unfinished,omitempty"`
	Dead       offsets.Set `json:"dead,omitempty"`
	// Stopped says that the consumer then stopped cleanly, and delivered no more.
	Stopped bool `json:"stopped,omitempty"`
	// Summary is that of the journal entry.
	Summary json.RawMessage `json:"summary,omitempty"`
}

// Shortfall is what the replicas of one stream lack, by server.
type Shortfall map[string]offsets.Set

// State is the whole ledger at one moment. Nothing in it may be changed.
type State struct {
	Events, Quarantine Account
	// Lineage tells the store from others, and Moves says where recovered events went.
	Lineage Lineage
	Moves   []Move
	// Progress, Problems and Finished are by consumer. A problem is why one cannot
	// run, and Finished are the missing events that it is known not to need.
	Progress map[string]Progress
	Problems map[string]string
	Finished map[string]offsets.Set
	// ProblemAt is when each problem was recorded.
	ProblemAt map[string]time.Time
	// Short has the streams that have a short replica.
	Short map[string]Shortfall
}

func newState() *State {
	return &State{
		Progress: map[string]Progress{}, Problems: map[string]string{}, ProblemAt: map[string]time.Time{},
		Finished: map[string]offsets.Set{}, Short: map[string]Shortfall{},
	}
}

func (s *State) clone() *State {
	return &State{
		Events: s.Events, Quarantine: s.Quarantine, Lineage: s.Lineage, Moves: slices.Clip(s.Moves),
		Progress: maps.Clone(s.Progress), Problems: maps.Clone(s.Problems),
		ProblemAt: maps.Clone(s.ProblemAt), Finished: maps.Clone(s.Finished), Short: maps.Clone(s.Short),
	}
}

// Account returns the account of a part.
func (s *State) Account(part Part) Account {
	if part == Quarantine {
		return s.Quarantine
	}
	return s.Events
}

// Missed returns the lost events that a consumer had not finished. Some may be
// of sources or types that it does not select, which nobody can tell any more.
func (s *State) Missed(consumer string) offsets.Set {
	return s.Events.Lost().Without(s.Finished[consumer])
}

// Losses says in a sentence each what the events and the quarantine have lost.
func (s *State) Losses() (sentences []string) {
	for _, part := range Parts {
		if lost := s.Account(part).Lost(); len(lost) > 0 {
			sentences = append(sentences, fmt.Sprintf("%s lost, at %s", part.Counted(lost.Count()), lost.Describe()))
		}
	}
	return sentences
}

// ShortReplicas returns the number of copies of streams that lack messages.
func (s *State) ShortReplicas() (count int) {
	for _, shortfall := range s.Short {
		count += len(shortfall)
	}
	return count
}

// ShortServers returns the names of the servers that have a short replica.
func (s *State) ShortServers() (servers []string) {
	for _, shortfall := range s.Short {
		servers = slices.AppendSeq(servers, maps.Keys(shortfall))
	}
	slices.Sort(servers)
	return slices.Compact(servers)
}

// kind is the first token of an entry's subject after the prefix.
type kind string

const (
	kindMark      kind = "mark"
	kindFloor     kind = "floor"
	kindOffsets   kind = "offsets"
	kindLineage   kind = "lineage"
	kindProgress  kind = "progress"
	kindProblem   kind = "problem"
	kindFinished  kind = "finished"
	kindShort     kind = "short"
	kindCompacted kind = "compacted"
	kindProbe     kind = "probe"
)

// entry is one message. Name is a part, a consumer or a stream, as its kind says.
type entry struct {
	Kind kind   `json:"kind"`
	Name string `json:"name"`
	Account
	Lineage  Lineage     `json:"lineage,omitempty"`
	Moves    []Move      `json:"moves,omitempty"`
	Progress *Progress   `json:"progress,omitempty"`
	Problem  string      `json:"problem,omitempty"`
	At       time.Time   `json:"at,omitzero"`
	Finished offsets.Set `json:"finished,omitempty"`
	Short    Shortfall   `json:"short,omitempty"`
	Padding  string      `json:"padding,omitempty"`
}

func (s *State) apply(e entry) {
	switch e.Kind {
	case kindMark, kindFloor, kindOffsets:
		switch Part(e.Name) {
		case Events:
			s.Events.add(e.Account)
		case Quarantine:
			s.Quarantine.add(e.Account)
		}
		s.Moves = append(s.Moves, e.Moves...)
	case kindLineage:
		s.Lineage = e.Lineage
	case kindProgress:
		delete(s.Progress, e.Name)
		if e.Progress != nil {
			s.Progress[e.Name] = *e.Progress
		}
	case kindProblem:
		replace(s.Problems, e.Name, e.Problem, e.Problem != "")
		replace(s.ProblemAt, e.Name, e.At, e.Problem != "")
	case kindFinished:
		replace(s.Finished, e.Name, e.Finished, len(e.Finished) > 0)
	case kindShort:
		replace(s.Short, e.Name, e.Short, len(e.Short) > 0)
	}
}

func replace[V any](in map[string]V, name string, value V, present bool) {
	delete(in, name)
	if present {
		in[name] = value
	}
}

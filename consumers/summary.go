package consumers

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/stream"
)

// summary is stored with every commit, so that one request tells how a
// consumer is doing.
type summary struct {
	selection
	// Holder is the copy that is at work, or that was when it crashed.
	Holder   *holder  `json:"holder,omitempty"`
	Standbys []string `json:"standbys,omitempty"`

	// Position is the last offset read. Each selected event up to it is either
	// finished or a task.
	Position uint64 `json:"position"`
	// Fingerprint is that of the event at Position, or 0 if it is not known.
	Fingerprint uint32 `json:"fingerprint,omitempty"`
	// FormerPosition is the furthest that it got before it last started to read the
	// stream again, as it does for a new selection.
	FormerPosition uint64 `json:"former_position,omitempty"`
	// Oldest is at or below the offset of every task, or 0 if there is none.
	Oldest  uint64 `json:"oldest,omitempty"`
	Tickets uint64 `json:"tickets"`

	// Obeyed is the number of the last order that has taken effect.
	Obeyed uint32 `json:"obeyed,omitempty"`
	Paused bool   `json:"paused,omitempty"`
	// Replay is the order whose events are being read, and ReplayFrom the next
	// offset to look at. Later replays wait for it.
	Replay     uint32 `json:"replay,omitempty"`
	ReplayFrom uint64 `json:"replay_from,omitempty"`

	// These count rows as they are now.
	Tasks    uint64 `json:"tasks,omitempty"`
	Retrying uint64 `json:"retrying,omitempty"`
	Dead     uint64 `json:"dead,omitempty"`
	// These only rise.
	Handled uint64 `json:"handled,omitempty"`
	Failed  uint64 `json:"failed,omitempty"`
	Stale   uint64 `json:"stale,omitempty"`
	Repeats uint64 `json:"repeats,omitempty"`
	Died    uint64 `json:"died,omitempty"`
}

// furthest returns the highest offset that was ever read.
func (s *summary) furthest() uint64 { return max(s.Position, s.FormerPosition) }

// selection is the part of a [Config] that decides which events are handed over.
type selection struct {
	Sources []string    `json:"sources"`
	Types   event.Types `json:"types,omitempty"`
	Mode    Mode        `json:"mode"`
}

func (c Config) selection() selection {
	return selection{
		Sources: slices.Compact(slices.Sorted(slices.Values(c.Sources))),
		Types:   slices.Compact(slices.Sorted(slices.Values(c.Types))),
		Mode:    c.Mode,
	}
}

func (s selection) selects(e *event.Event) bool {
	return slices.Contains(s.Sources, e.Source) && s.Types.Match(e.Type)
}

func (s selection) subjects(names stream.Names) []string {
	subjects := make([]string, len(s.Sources))
	for i, source := range s.Sources {
		subjects[i] = names.Subject(stream.SourceSubjects(source))
	}
	return subjects
}

// durablePrefix starts the description of each of our durables.
const durablePrefix = "bridge consumer of "

// describe returns the description of the consumer's JetStream durable.
func (s selection) describe() string {
	types := "all types"
	if len(s.Types) > 0 {
		types = fmt.Sprintf("types %q", s.Types)
	}
	text := fmt.Sprintf(durablePrefix+"%s, mode %s", types, s.Mode)
	return strings.ToValidUTF8(text[:min(len(text), 4000)], "") // NATS takes 4 KiB
}

func (s selection) sameEvents(other selection) bool {
	return slices.Equal(s.Sources, other.Sources) && slices.Equal(s.Types, other.Types)
}

// holder is a copy's claim to a consumer. Each commit renews it.
type holder struct {
	// Name is the host and process id.
	Name  string        `json:"name"`
	Lease time.Duration `json:"lease"`
	// Server is the name of the NATS server in the holder's own process, if it has
	// one. Each process has its own, so under another name that process is gone.
	Server string `json:"server,omitempty"`
}

type verb string

const (
	verbPause  verb = "pause"
	verbResume verb = "resume"
	verbRetry  verb = "retry"
	verbDrop   verb = "drop"
	verbReplay verb = "replay"
	// verbLost does nothing. It keeps the number of an order that was lost.
	verbLost verb = "lost"
)

// order is an operator's wish. It waits in the journal until a copy obeys it.
type order struct {
	// Number counts a consumer's orders from 1.
	Number uint32 `json:"number"`
	Verb   verb   `json:"verb"`
	// Count is how many dead letters or events it covered when it was given.
	Count uint64 `json:"count,omitempty"`

	// Offset is the dead letter to retry or drop, or 0 for all. Those with a
	// serial above Serial died after the operator looked, and are left alone.
	Offset uint64 `json:"offset,omitempty"`
	Serial uint64 `json:"serial,omitempty"`

	ID     string `json:"id,omitempty"`
	Replay Replay `json:"replay,omitzero"`
}

// covers reports whether the order takes a dead letter away.
func (o order) covers(offset uint64, l letter) bool {
	return (o.Verb == verbRetry || o.Verb == verbDrop) && (o.Offset == 0 || o.Offset == offset) && l.serial <= o.Serial
}

// state is a consumer's journal, decoded.
type state struct {
	summary
	tables *journal.Tables
	// orders has the order with number n at index n-1.
	orders []order
}

func decodeState(stored *journal.State) (state, error) {
	s, err := decode[summary](stored.Summary)
	if err != nil {
		return state{}, err
	}
	orders, err := decodeOrders(stored.Orders)
	return state{summary: s, tables: &stored.Tables, orders: orders}, err
}

// pending returns the orders that no copy has obeyed yet.
func (s *state) pending() []order { return s.orders[min(int(s.Obeyed), len(s.orders)):] }

// offsets returns the offsets of the tasks, the dead letters or the drops, in order.
func (s *state) offsets(table journal.Table) []uint64 {
	var offsets []uint64
	for key := range s.tables.All(table) {
		offsets = append(offsets, keyOffset(key))
	}
	slices.Sort(offsets)
	return offsets
}

// recount makes the summary agree with the rows of tasks and dead letters.
func (s *state) recount() {
	s.Tasks, s.Retrying, s.Oldest, s.Dead = 0, 0, 0, uint64(len(s.offsets(letterTable)))
	for key, value := range s.tables.All(taskTable) {
		t, _ := readTask(key, value)
		if s.Tasks++; s.Oldest == 0 || t.offset < s.Oldest {
			s.Oldest = t.offset
		}
		if t.past().failures > 0 {
			s.Retrying++
		}
	}
}

func decodeOrders(stored []json.RawMessage) ([]order, error) {
	orders := make([]order, len(stored))
	for i, data := range stored {
		var err error
		if orders[i], err = decode[order](data); err != nil {
			return nil, err
		}
	}
	return orders, nil
}

// decode returns the zero value if there is no data.
func decode[T summary | order](data json.RawMessage) (value T, err error) {
	if data != nil {
		if err := json.Unmarshal(data, &value); err != nil {
			return value, fmt.Errorf("%w: %w", ErrDamaged, err)
		}
	}
	return value, nil
}

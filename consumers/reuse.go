package consumers

import (
	"errors"
	"hash/crc32"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/internal/offsets"
)

// errReused means that the stream has gone back, and has other events at offsets
// that the consumer had read. The store prevents that whenever it knows of the loss.
var errReused = errors.New("offsets that the consumer had read now hold other events")

// fingerprint tells an event from another that is given its offset. It is 0 only
// for a message that is no event.
func fingerprint(ev *event.Event, digest uint32) uint32 {
	if ev.Source == "" {
		return 0
	}
	return max(1, uint32(ev.ReceivedAt.UnixNano())^digest)
}

// checkPosition returns [errReused] if the event at the position is not the one
// that was read there.
func (s *summary) checkPosition(source eventSource) error {
	if s.Position == 0 || s.Fingerprint == 0 {
		return nil
	}
	ev, err := stillStored(source, s.Position)
	if ev != nil && fingerprint(ev, crc32.ChecksumIEEE(ev.Body)) != s.Fingerprint {
		return errReused
	}
	return err
}

// stillStored returns the event at an offset, or nil if it is gone or unreadable.
func stillStored(source eventSource, offset uint64) (*event.Event, error) {
	ev, err := source.at(offset)
	if _, gone := errors.AsType[*PermanentError](err); gone {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return ev, nil
}

// rewind makes the consumer read the stream again, where its identities keep it
// from delivering an event twice. It forgets the tasks and dead letters whose
// offsets hold other events, and returns those offsets, and the rows to commit.
func (s *state) rewind(source eventSource) (lost offsets.Set, rows journal.Rows, err error) {
	for offset := range s.unfinished().All() {
		ev, err := stillStored(source, offset)
		if err != nil {
			return nil, nil, err
		}
		if ev != nil && s.selects(ev) && !s.identify(ev) {
			lost.Append(offset)
		}
	}
	for _, table := range []journal.Table{identityTable, taskTable, letterTable} {
		for key, value := range s.tables.All(table) {
			if lost.Has(rowOffset(table, key, value)) {
				rows = rows.Append(table, key, nil)
			}
		}
	}
	if err := s.tables.Apply(rows); err != nil {
		return nil, nil, err
	}
	s.recount()
	s.FormerPosition, s.Position, s.Fingerprint = s.furthest(), 0, 0
	return lost, rows, nil
}

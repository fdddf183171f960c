package lookup

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/stream"
)

// segmentSize is the number of offsets in a segment. Segment 0 starts at offset 1.
const segmentSize = 2048

func segmentOf(offset uint64) uint64 { return (offset - 1) / segmentSize }

func slotOf(offset uint64) int { return int((offset - 1) % segmentSize) }

// bounds returns the first and the last offset of segment n.
func bounds(n uint64) (first, last uint64) { return n*segmentSize + 1, (n + 1) * segmentSize }

// segment describes a run of events well enough to rule most of them out.
type segment struct {
	// rows has one row for each slot. Nothing is known of slots past its end.
	rows  []byte
	kinds []kind
}

// kind is what many events have in common.
type kind struct{ source, eventType, resourceType string }

// Where a row has its fields: the hashes of the event's id and resource id, the
// microsecond in which it was received, and the code of its kind.
const (
	idAt       = 0
	resourceAt = 4
	receivedAt = 8
	kindAt     = 16
	rowSize    = 17
)

// The codes of kinds. Code firstKind+i stands for kinds[i].
const (
	noEvent = iota
	unlistedKind
	firstKind
)

// These keep a segment small whatever a sender calls its events.
const (
	maxKinds    = math.MaxUint8 + 1 - firstKind
	maxKindText = 256
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func hash(text string) uint32 { return crc32.Checksum([]byte(text), castagnoli) }

// add describes e, and reports whether its slot was empty.
func (s *segment) add(e event.Event) bool {
	end := (slotOf(e.Offset) + 1) * rowSize
	s.rows = append(s.rows, make([]byte, max(end-len(s.rows), 0))...)
	row, resource := s.rows[end-rowSize:end], e.Resource()
	wasEmpty := row[kindAt] == noEvent
	binary.LittleEndian.PutUint32(row[idAt:], hash(e.ID))
	binary.LittleEndian.PutUint32(row[resourceAt:], hash(resource.ID))
	binary.LittleEndian.PutUint64(row[receivedAt:], uint64(e.ReceivedAt.UnixMicro()))
	row[kindAt] = s.code(kind{e.Source, e.Type, resource.Type})
	return wasEmpty
}

func (s *segment) code(k kind) byte {
	i := slices.Index(s.kinds, k)
	if i < 0 {
		if len(s.kinds) == maxKinds || len(k.eventType)+len(k.resourceType) > maxKindText {
			return unlistedKind
		}
		i, s.kinds = len(s.kinds), append(s.kinds, k)
	}
	return byte(firstKind + i)
}

// candidates returns the offsets, from and to those given, that q may select.
func (s *segment) candidates(q Query, from, to uint64) (offsets []uint64) {
	wanted := [math.MaxUint8 + 1]bool{unlistedKind: true}
	byKind := stream.Filter{Sources: q.Sources, Types: q.Types, ResourceType: q.ResourceType}
	for i, k := range s.kinds {
		wanted[firstKind+i] = byKind.Match(event.Event{Source: k.source, Type: k.eventType, ResourceType: k.resourceType, ResourceID: "any"})
	}
	wantedID, wantedResource, text, textOffset := hash(q.ID), hash(q.ResourceID), hash(q.Text), q.textOffset()
	since, until := q.Since.UnixMicro(), int64(math.MaxInt64)
	if !q.Until.IsZero() {
		until = q.Until.UnixMicro()
	}
	for offset := from; offset <= to; offset++ {
		start := slotOf(offset) * rowSize
		if start >= len(s.rows) {
			offsets = append(offsets, offset)
			continue
		}
		row := s.rows[start : start+rowSize]
		id, resource := binary.LittleEndian.Uint32(row[idAt:]), binary.LittleEndian.Uint32(row[resourceAt:])
		received := int64(binary.LittleEndian.Uint64(row[receivedAt:]))
		if (q.ID == "" || id == wantedID) && (q.ResourceID == "" || resource == wantedResource) &&
			(q.Text == "" || id == text || resource == text || offset == textOffset) &&
			since <= received && received <= until && wanted[row[kindAt]] {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}

// encode writes a line for each kind, an empty line, and the rows.
func (s *segment) encode() []byte {
	var data []byte
	for _, k := range s.kinds {
		data = fmt.Appendln(data, event.Escape(k.source), event.Escape(k.eventType), event.Escape(k.resourceType))
	}
	return append(append(data, '\n'), s.rows...)
}

var errDamaged = errors.New("damaged index segment")

func decodeSegment(data []byte) (*segment, error) {
	s := new(segment)
	for {
		line, rest, found := bytes.Cut(data, []byte("\n"))
		if found && len(line) == 0 && len(rest)%rowSize == 0 {
			s.rows = rest
			return s, nil
		}
		fields := strings.Split(string(line), " ")
		if !found || len(fields) != 3 || len(s.kinds) == maxKinds {
			return nil, errDamaged
		}
		for i, field := range fields {
			var err error
			if fields[i], err = event.Unescape(field); err != nil {
				return nil, errDamaged
			}
		}
		s.kinds, data = append(s.kinds, kind{fields[0], fields[1], fields[2]}), rest
	}
}

// scanSegment describes the events from and to the given offsets, which are in
// one segment, by reading their headers.
func scanSegment(ctx context.Context, store *stream.Store, from, to uint64) (*segment, error) {
	s := new(segment)
	for msg, err := range store.Scan(ctx, stream.Range{Stream: store.Names().Stream(stream.Name), From: from, To: to, HeadersOnly: true}) {
		if err != nil {
			return nil, err
		}
		if e, err := stream.DecodeStored(msg); err == nil {
			s.add(e)
		}
	}
	return s, nil
}

package consumers

import (
	"encoding/binary"
	"fmt"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/ordering"
)

// restoreOrders numbers the orders without a gap. A lost one does nothing.
func (b *rebuilder) restoreOrders() {
	byNumber, last := map[uint32]order{}, b.Obeyed
	for _, data := range b.left.Orders {
		if o, err := decode[order](data); err == nil {
			byNumber[o.Number], last = o, max(last, o.Number)
		}
	}
	// A retried dead letter of a replay looks its order up.
	for _, row := range b.tables.All(letterTable) {
		last = max(last, readLetter(row).replay)
	}
	for number := uint32(1); number <= last; number++ {
		o, found := byNumber[number]
		if !found {
			o = order{Number: number, Verb: verbLost, ID: fmt.Sprint("lost-", b.entry, "-", number)}
		}
		b.orders = append(b.orders, o)
		if !found && (number > b.Obeyed || b.Replay != 0 && number >= b.Replay) {
			b.unknown("order %d of an operator is lost, and may not have taken effect; give it again", number)
		}
	}
	if b.Replay != 0 && b.orders[b.Replay-1].Verb != verbReplay {
		b.endReplay()
	}
	if b.left.LostLast {
		b.unknown("its newest record is lost; if an operator had just given it an order, give that again")
	}
}

// restoreFromBackup adds the rows that the stored events cannot give back.
func (b *rebuilder) restoreFromBackup() {
	if b.saved == nil {
		return
	}
	// A consumer that was removed and started again has not done what its backup says.
	if then, err := decode[summary](b.saved.Summary); err != nil || then.furthest() > b.furthest() || then.Handled > b.Handled {
		b.unknown("the backup is ahead of the consumer, and was not used")
		return
	}
	for _, table := range []journal.Table{identityTable, dropTable, nameTable, resourceTable, counterTable} {
		for key, value := range b.saved.Tables.All(table) {
			if !b.left.Intact[table.Shard(key)] {
				b.tables.Put(table, key, b.merged(table, key, value))
			}
		}
	}
}

// merged returns what a row should be, given its value in the backup.
func (b *rebuilder) merged(table journal.Table, key journal.Key, saved fields) []byte {
	held := b.tables.Get(table, key)
	switch {
	case table == counterTable:
		return binary.AppendUvarint(nil, b.counters(key)|saved.number())
	case table == resourceTable && ordering.Below(readResourceState(held).handed, readResourceState(saved).handed):
		return saved
	case held != nil:
		return append([]byte(nil), held...)
	case table == identityTable && !b.pruned.Has(readIdentity(saved).offset): // the event gives it back, or was never finished
		return nil
	default:
		return saved
	}
}

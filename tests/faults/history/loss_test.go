package history

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// damaged returns a sound history of a loss. Of a1, a2, b and a3, the last three
// are lost and named. Then a4 arrives, and a backup that ends at b brings back two.
func damaged() *History {
	h := story(eventOf("a1", "a", 1), eventOf("a2", "a", 2), eventOf("b", "b", NoSequence), eventOf("a3", "a", 3), eventOf("a4", "a", 4))
	before := slices.Clone(h.Stream[:4])
	h.Stream = slices.Delete(h.Stream, 1, 4)
	found := Audit{At: at(200), Missing: Missing(before, h.Stream), Named: []Range{{2, 4, 3}}, Counted: 3}
	for _, e := range before[1:3] {
		h.store(e.Event).RecoveredFrom = e.Offset
	}
	repaired := Audit{At: at(201), Missing: Missing(before, h.Stream), Named: []Range{{4, 4, 1}}, Counted: 1}
	h.Damages, h.Audits = []Damage{{Name: "lost tail", MostLost: 3, BackedUp: 3, Found: found, Repaired: repaired}}, []Audit{{}}
	h.consume(Consumer{}, "a1 a4 a2~ b")
	return h
}

func TestEveryLossIsNamedCountedAndRepaired(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*History, *Damage)
		want   string
	}{
		"all is accounted for":           {func(*History, *Damage) {}, ""},
		"a consumer that had it all":     {func(h *History, _ *Damage) { h.consume(Consumer{}, "a1 a2 b a3 a4") }, ""},
		"latest drops what is overtaken": {func(h *History, _ *Damage) { h.consume(Consumer{Latest: true}, "a1 a4 b") }, ""},
		"a sender's retry fills the hole": {func(h *History, d *Damage) {
			again := d.Repaired.Missing[0].Event
			h.send(again, Genuine, received)
			h.store(again)
			h.consume(Consumer{}, "a1 a4 a2~ b a3~")
		}, ""},
		"a resent event taken for recovered": {func(_ *History, d *Damage) {
			d.Repaired.Resent, d.Repaired.Named, d.Repaired.Counted = []string{"a3"}, nil, 0
		}, ""},
		"a damaged consumer that is named": {func(_ *History, d *Damage) { d.Part, d.Certain, d.Found.Parts = "c", true, []string{"c"} }, ""},

		"a damaged consumer that is not": {func(_ *History, d *Damage) { d.Part, d.Certain = "c", true }, "7 damaged and not named"},
		"a repair that leaves it so":     {func(_ *History, d *Damage) { d.Part, d.Repaired.Parts = "c", []string{"c"} }, "7 named but not damaged"},
		"a short replica that is named": {func(h *History, _ *Damage) {
			h.Replicas, h.Audits[0].Parts = map[string][]Stored{"n1": nil}, []string{"n1"}
		}, "1 replicas differ"},
		"a short replica that is not": {func(h *History, _ *Damage) { h.Replicas = map[string][]Stored{"n1": nil} }, "1 replicas differ\n7 damaged and not named"},
		"a loss that is not named":    {func(_ *History, d *Damage) { d.Found.Named = []Range{{2, 3, 2}} }, "7 lost and not named"},
		"a loss that is not counted":  {func(_ *History, d *Damage) { d.Found.Counted = 0 }, "7 miscounted"},
		"a repair that hides a loss":  {func(_ *History, d *Damage) { d.Repaired.Named, d.Repaired.Counted = nil, 0 }, "7 lost and not named\n7 miscounted"},
		"a stored event named":        {func(_ *History, d *Damage) { d.Found.Named = []Range{{1, 4, 4}} }, "7 named but not lost"},
		"an alarm with no damage":     {func(h *History, _ *Damage) { h.Audits[0] = Audit{Named: []Range{{1, 1, 1}}, Counted: 1} }, "7 named but not lost\n7 miscounted"},
		"one bit that costs a block":  {func(_ *History, d *Damage) { d.MostLost = 1 }, "7 lost more than was damaged"},
		"a backup that goes unused":   {func(_ *History, d *Damage) { d.BackedUp = 4 }, "7 not recovered from the backup"},
		"a recovered event that vanishes": {func(h *History, _ *Damage) {
			h.Stream = h.Stream[:3]
		}, "7 recovered and lost in silence"},
		"a loss with no damage":       {func(h *History, _ *Damage) { h.Stream = h.Stream[1:]; h.Consumers = nil }, "1 acknowledged and lost"},
		"an offset used again":        {func(h *History, _ *Damage) { h.Stream[1].Offset = 4 }, "7 offset given out twice"},
		"an offset that a sink saw":   {func(h *History, _ *Damage) { h.Consumers[0].Calls[0].Offset = 5 }, "7 offset given out twice"},
		"a consumer that goes short":  {func(h *History, _ *Damage) { h.consume(Consumer{}, "a1 a4 a2~") }, "7 recovered but never applied"},
		"a new event skipped":         {func(h *History, _ *Damage) { h.consume(Consumer{}, "a1 a2 b") }, "4 never applied"},
		"a recovered event run twice": {func(h *History, _ *Damage) { h.consume(Consumer{}, "a1 b a4 a2~ b") }, "4 repeated without cause"},
		"a recovered event as new":    {func(h *History, _ *Damage) { h.consume(Consumer{}, "a1 a4 a2 b") }, "5 late but not marked stale"},
	} {
		t.Run(name, func(t *testing.T) {
			h := damaged()
			test.change(h, &h.Damages[0])
			require.Equal(t, test.want, broken(h))
		})
	}
}

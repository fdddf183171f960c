package history

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The stream of these tests: a1, a3, a2 and a replay of a3 are of one resource,
// b1 and b2 of another, and x has no sequence.
func stream() *History {
	return story(eventOf("a1", "a", 1), eventOf("a3", "a", 3), eventOf("a2", "a", 2), eventOf("a3again", "a", 3),
		eventOf("b1", "b", 0), eventOf("b2", "b", 2), eventOf("x", "x", NoSequence))
}

// calls reads calls a second apart. Each is an id, and after it "!" if it failed,
// "#" if it was rejected, "~" if it is marked stale, and "@" if the standby made it.
func calls(text string) (all []Call) {
	for i, word := range strings.Fields(text) {
		call := Call{ID: strings.TrimRight(word, "!#~@"), Stale: strings.Contains(word, "~"), Outcome: Applied, Process: "first", At: at(100 + i)}
		if strings.Contains(word, "!") {
			call.Outcome = Failed
		}
		if strings.Contains(word, "#") {
			call.Outcome = Rejected
		}
		if strings.Contains(word, "@") {
			call.Process = "standby"
		}
		all = append(all, call)
	}
	return all
}

func TestConsumers(t *testing.T) {
	latest, every := Consumer{Latest: true, Concurrency: 2}, Consumer{Concurrency: 2}
	sql, oneWorker := Consumer{SQL: true, Concurrency: 2}, Consumer{Latest: true, Concurrency: 1}
	frozen, longAgo := []Lapse{{"first", at(101), at(102)}}, []Lapse{{"first", at(0), at(50)}}
	for name, test := range map[string]struct {
		consumer Consumer
		calls    string
		lapses   []Lapse
		want     string
	}{
		"latest drops the late and the replayed": {latest, "a1 a3 b1 b2 x", nil, ""},
		"every marks the late":                   {every, "a1 a3 a2~ b1 b2 x", nil, ""},
		"failures are retried":                   {latest, "a1! b1 a1! a1 a3 b2 x", nil, ""},
		"latest drops an overtaken dead letter":  {latest, "a1# a3 b1 b2 x", nil, ""},
		"every takes a dead letter late":         {every, "a1# a3 a2~ b1 b2 x a1~", nil, ""},
		"a replay stands in for a dead letter":   {latest, "a1 a3# a3again b1 b2 x", nil, ""},
		"the last call again after a lapse":      {latest, "a1 a1@ a3@ b1@ b2@ x@", frozen, ""},
		"a straggler":                            {latest, "a1@ a3@ a1 b1@ b2@ x@", frozen, ""},
		"a straggler for each worker":            {latest, "a1@ a3@ b1@ b2@ a1 b1 x@", frozen, ""},

		"a missed event":                {latest, "a1 a3 b1 b2", nil, "4 never applied"},
		"a skipped step":                {latest, "a1 a3 b2 x", nil, "4 never applied"},
		"a missed late payment":         {every, "a1 a3 b1 b2 x", nil, "4 never applied"},
		"a failure that is not retried": {latest, "a1! a3 b1 b2 x", nil, "4 never applied"},
		"a forgotten dead letter":       {latest, "a1 a3 b1 b2# x", nil, "4 never applied"},
		"an event that is not stored":   {latest, "a1 a3 b1 b2 x y", nil, "4 handed an event that is not its own"},
		"a repeat without a lapse":      {latest, "a1 a1 a3 b1 b2 x", nil, "4 repeated without cause"},
		"a repeat long after a lapse":   {latest, "a1 a1 a3 b1 b2 x", longAgo, "4 repeated without cause"},
		"a repeat by another process":   {latest, "a1@ a1@ a3@ b1@ b2@ x@", frozen, "4 repeated without cause"},
		"a repeat in SQL":               {sql, "a1 a1@ a3@ a2~@ b1@ b2@ x@", frozen, "4 applied twice"},
		"a sender's replay applied":     {every, "a1 a3 a2~ a3again b1 b2 x", nil, "4 applied twice"},

		"latest goes back":                   {latest, "a1 a3 a2~ b1 b2 x", nil, "5 went back"},
		"latest goes back for a dead letter": {latest, "a1# a3 a1 b1 b2 x", nil, "5 went back"},
		"a straggler is never new":           {latest, "a1@ a3@ a2 b1@ b2@ x@", frozen, "5 went back"},
		"a standby starts too far back":      {latest, "a1 a3 a1@ b1@ b2@ x@", frozen, "4 repeated after its resource moved on\n5 went back"},
		"two stragglers of one resource":     {latest, "a1@ a3@ a1 a1 b1@ b2@ x@", frozen, "4 repeated after its resource moved on\n5 went back"},
		"more stragglers than workers":       {oneWorker, "a1@ a3@ b1@ b2@ a1 b1 x@", frozen, "4 repeated after its resource moved on\n5 went back"},
		"a straggler in SQL":                 {sql, "a1@ a3@ a1~ a2~@ b1@ b2@ x@", frozen, "4 applied twice"},
		"a late payment not marked":          {every, "a1 a3 a2 b1 b2 x", nil, "5 late but not marked stale"},
		"events that change places":          {every, "a1 a2 a3 b1 b2 x", nil, "5 out of stream order"},
	} {
		t.Run(name, func(t *testing.T) {
			h, consumer := stream(), test.consumer
			consumer.Sources, consumer.Calls = []string{"shop"}, calls(test.calls)
			h.Consumers, h.Lapses = []Consumer{consumer}, test.lapses
			require.Equal(t, test.want, broken(h))
		})
	}
}

func TestOnlySelectedEventsAreDue(t *testing.T) {
	h := stream()
	h.Consumers = []Consumer{{Sources: []string{"bank"}}, {Sources: []string{"shop"}, Types: []string{"refund*"}}}
	require.Empty(t, broken(h))
	h.Consumers[1].Calls = calls("x")
	require.Equal(t, "4 handed an event that is not its own", broken(h))
}

func TestOnlyTheFailingMayWaitForTheRelease(t *testing.T) {
	h := stream()
	h.Consumers = []Consumer{{Latest: true, Sources: []string{"shop"}, Calls: calls("x! a1 a3 b1 b2 x")}}
	h.Failing, h.Released = []string{"x"}, at(104)
	require.Empty(t, broken(h))
	h.Released = at(103)
	require.Equal(t, "6 held up", broken(h))
	h.Consumers[0].Blocked = true
	require.Empty(t, broken(h))
}

package history

import (
	"strings"
	"testing"
	"time"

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
		call := Call{ID: strings.TrimRight(word, "!#~@"), Stale: strings.Contains(word, "~"), Outcome: Applied, Process: "first", At: at(100 + i), Ended: at(100 + i)}
		call.Body = DigestOf([]byte(call.ID))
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

// consume gives a history one consumer of the source, run by two processes.
func (h *History) consume(consumer Consumer, text string) *Consumer {
	consumer.Sources, consumer.Calls, consumer.Commits = []string{"shop"}, calls(text), map[string][]time.Time{}
	h.Consumers = []Consumer{consumer}
	h.Runs = []Run{{"first", "one", at(0), at(5000)}, {"standby", "two", at(0), at(5000)}}
	return &h.Consumers[0]
}

// commit has a process commit each second from one time to another.
func (c *Consumer) commit(process string, from, to int) {
	for second := from; second <= to; second++ {
		c.Commits[process] = append(c.Commits[process], at(second))
	}
}

func TestConsumers(t *testing.T) {
	latest, every := Consumer{Latest: true, Concurrency: 2}, Consumer{Concurrency: 2}
	sql, oneWorker := Consumer{SQL: true, Concurrency: 2}, Consumer{Latest: true, Concurrency: 1}
	frozen, longAgo := []Fault{{"frozen", Freezes, "one", at(100), at(102)}}, []Fault{{"frozen", Freezes, "one", at(0), at(50)}}
	cutOff := []Fault{{"link cut", StopsCommits, "one", at(100), at(102)}}
	for name, test := range map[string]struct {
		consumer Consumer
		calls    string
		faults   []Fault
		want     string
	}{
		"latest drops the late and the replayed": {latest, "a1 a3 b1 b2 x", nil, ""},
		"every marks the late":                   {every, "a1 a3 a2~ b1 b2 x", nil, ""},
		"failures are retried":                   {latest, "a1! b1 a1! a1 a3 b2 x", nil, ""},
		"latest drops an overtaken dead letter":  {latest, "a1# a3 b1 b2 x", nil, ""},
		"every takes a dead letter late":         {every, "a1# a3 a2~ b1 b2 x a1~", nil, ""},
		"a replay stands in for a dead letter":   {latest, "a1 a3# a3again b1 b2 x", nil, ""},
		"the last call again after a fault":      {latest, "a1 a1@ a3@ b1@ b2@ x@", frozen, ""},
		"a straggler":                            {latest, "a1@ a3@ a1 b1@ b2@ x@", frozen, ""},
		"a straggler for each worker":            {latest, "a1@ a3@ b1@ b2@ a1 b1 x@", frozen, ""},

		"a missed event":                {latest, "a1 a3 b1 b2", nil, "4 never applied"},
		"a skipped step":                {latest, "a1 a3 b2 x", nil, "4 never applied"},
		"a missed late payment":         {every, "a1 a3 b1 b2 x", nil, "4 never applied"},
		"a failure that is not retried": {latest, "a1! a3 b1 b2 x", nil, "4 never applied"},
		"a forgotten dead letter":       {latest, "a1 a3 b1 b2# x", nil, "4 never applied"},
		"an event that is not stored":   {latest, "a1 a3 b1 b2 x y", nil, "4 handed an event that is not its own"},
		"a repeat without a fault":      {latest, "a1 a1 a3 b1 b2 x", nil, "4 repeated without cause"},
		"a repeat long after a fault":   {latest, "a1 a1 a3 b1 b2 x", longAgo, "4 repeated without cause"},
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
		"a straggler that was never frozen":  {latest, "a1@ a3@ a1 b1@ b2@ x@", cutOff, "4 repeated after its resource moved on\n5 went back"},
		"a straggler with no fault":          {latest, "a1@ a3@ a1 b1@ b2@ x@", nil, "4 repeated after its resource moved on\n5 went back"},
		"every event marked stale":           {every, "a1~ a3~ a2~ b1~ b2~ x~", nil, strings.Repeat("5 marked stale but not late\n", 4) + "5 marked stale but not late"},
		"a stale mark in latest":             {latest, "a1 a3~ b1 b2 x", nil, "5 marked stale but not late"},
		"events that change places":          {every, "a1 a2 a3 b1 b2 x", nil, "5 out of stream order"},
	} {
		t.Run(name, func(t *testing.T) {
			h := stream()
			h.consume(test.consumer, test.calls).commit("first", 60, 99)
			h.Faults = test.faults
			require.Equal(t, test.want, broken(h))
		})
	}
}

func TestACallMustHaveTheStoredBody(t *testing.T) {
	h := stream()
	h.consume(Consumer{Latest: true}, "a1 a3 b1 b2 x").Calls[1].Body = DigestOf([]byte("a1"))
	require.Equal(t, "4 wrong body", broken(h))
}

func TestAResourceHasOneCallAtATime(t *testing.T) {
	killed := []Fault{{"killed", StopsCommits, "one", at(100), at(100)}}
	for name, test := range map[string]struct {
		consumer Consumer
		calls    string
		first    Outcome
		faults   []Fault
		want     string
	}{
		"two resources":             {Consumer{Latest: true}, "a1 b1 b2 a3 x", Applied, nil, ""},
		"two events of one":         {Consumer{Latest: true}, "a1 a3 b1 b2 x", Applied, nil, "5 calls overlap"},
		"two attempts at one event": {Consumer{Latest: true}, "a1 a1 a3 b1 b2 x", Failed, nil, "5 calls overlap"},
		"a caller that gave up":     {Consumer{Latest: true}, "a1 a1 a3 b1 b2 x", Abandoned, nil, ""},
		"a caller that was killed":  {Consumer{Latest: true}, "a1 a1@ a3@ b1@ b2@ x@", Failed, killed, ""},
		"the same in SQL":           {Consumer{Latest: true, SQL: true}, "a1 a3@ b1@ b2@ x@", Applied, killed, "5 calls overlap"},
	} {
		t.Run(name, func(t *testing.T) {
			h := stream()
			first := &h.consume(test.consumer, test.calls).Calls[0]
			first.Outcome, first.Ended, h.Faults = test.first, at(101).Add(time.Millisecond), test.faults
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

package history

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// In each case the process "first" of service "one" has been committing, and
// delivers x at second 100. The same event comes again at second 140.
func TestARepeatNeedsACause(t *testing.T) {
	const unexplained = "4 repeated without cause"
	fault := func(name string, effect Effect, service string, from, to int) []Fault {
		return []Fault{{name, effect, service, at(from), at(to)}}
	}
	for name, test := range map[string]struct {
		// The process commits again from the second resumes, if any, and exits at the second exits.
		resumes, exits int
		faults         []Fault
		want           string
	}{
		"killed before it could commit":        {0, 101, fault("killed", StopsCommits, "one", 101, 101), ""},
		"a full disk and then a slow shutdown": {0, 125, fault("disk full", StopsCommits, "", 100, 107), ""},
		"a lease that was lost and regained":   {120, 200, fault("leader lost", StopsCommits, "", 99, 108), ""},
		"a link that it never got over":        {0, 103, fault("link cut", StopsCommits, "one", 98, 99), ""},
		"a machine that stalled":               {106, 200, fault("machine stalled", Freezes, "", 100, 105), ""},

		"a clean exit":                              {0, 101, nil, unexplained},
		"a clean exit and then a fault":             {0, 101, fault("disk full", StopsCommits, "", 102, 107), unexplained},
		"a clean exit after a fault was over":       {0, 101, fault("disk full", StopsCommits, "", 90, 95), unexplained},
		"a lease that was lost with no fault":       {120, 200, nil, unexplained},
		"killed after it had committed the outcome": {101, 105, fault("killed", StopsCommits, "one", 105, 105), unexplained},
		"another service killed":                    {0, 101, fault("killed", StopsCommits, "two", 100, 100), unexplained},
		"a failing sink":                            {0, 101, fault("sink failing", Delays, "", 99, 105), unexplained},
		"a fault after the repeat":                  {0, 200, fault("killed", StopsCommits, "one", 200, 200), unexplained},
	} {
		t.Run(name, func(t *testing.T) {
			h := story(eventOf("x", "x", NoSequence))
			c := h.consume(Consumer{}, "x x@")
			c.Calls[1].At, c.Calls[1].Ended = at(140), at(140)
			if c.commit("first", 60, 99); test.resumes > 0 {
				c.commit("first", test.resumes, test.exits)
			}
			h.Runs[0].To, h.Faults = at(test.exits), test.faults
			require.Equal(t, test.want, broken(h))
		})
	}
}

func TestAFaultThatCommitsOutranExcusesNothing(t *testing.T) {
	h := story(eventOf("x", "x", NoSequence))
	c := h.consume(Consumer{}, "x x")
	for commit := at(90); commit.Before(at(110)); commit = commit.Add(250 * time.Millisecond) {
		c.Commits["first"] = append(c.Commits["first"], commit)
	}
	h.Faults = []Fault{{"node killed", StopsCommits, "", at(98), at(105)}}
	require.Equal(t, "4 repeated without cause", broken(h))
}

func TestARebuiltStateMayRepeatOnlyItsLastCalls(t *testing.T) {
	for name, test := range map[string]struct {
		consumer Consumer
		lostAt   int
		whose    string
		calls    string
		want     string
	}{
		"just before the damage":     {Consumer{}, 103, "c", "a1 a2 a1~@ a2@", ""},
		"long before it":             {Consumer{}, 130, "c", "a1 a2 a2@", "4 repeated without cause"},
		"another consumer's":         {Consumer{}, 103, "d", "a1 a2 a2@", "4 repeated without cause"},
		"latest skips to the newest": {Consumer{Latest: true}, 99, "c", "a2", ""},
		"every marks the older one":  {Consumer{}, 99, "c", "a1~ a2", ""},
		"every skips it":             {Consumer{}, 99, "c", "a2", "4 never applied"},
		"a skip before the damage":   {Consumer{Latest: true}, 103, "c", "a2", "4 never applied"},
		"in SQL":                     {Consumer{SQL: true}, 103, "c", "a1 a2 a2@", "4 applied twice"},
		"latest goes back":           {Consumer{Latest: true}, 103, "c", "a1 a2 a1~@ a2@", "5 went back"},
	} {
		t.Run(name, func(t *testing.T) {
			h := story(eventOf("a1", "a", 1), eventOf("a2", "a", 2))
			c := h.consume(test.consumer, test.calls)
			for i := 2; i < len(c.Calls); i++ {
				c.Calls[i].At, c.Calls[i].Ended = at(140+i), at(140+i)
			}
			c.commit("first", 60, test.lostAt)
			c.Name, h.Faults = "c", []Fault{{"state damaged", LosesState, test.whose, at(test.lostAt), at(135)}}
			require.Equal(t, test.want, broken(h))
		})
	}
}

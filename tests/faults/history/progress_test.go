package history

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyTheFailingMayWaitForTheRelease(t *testing.T) {
	h := stream()
	c := h.consume(Consumer{Latest: true}, "x! a1 a3 b1 b2 x")
	h.Failing, h.Released = []string{"x"}, at(104)
	require.Empty(t, broken(h))
	h.Released = at(103)
	require.Equal(t, "6 held up", broken(h))
	c.Blocked = true
	require.Empty(t, broken(h))
}

// The events are stored at second 99.
func TestAHealthyEventWaitsOnlyForAFaultOrABacklog(t *testing.T) {
	const tooLong = "6 waited without cause"
	outage := func(from, to int) Fault { return Fault{"node killed", StopsCommits, "", at(from), at(to)} }
	for name, test := range map[string]struct {
		delivered [3]int
		faults    []Fault
		failing   []string
		want      string
	}{
		"a long backlog":                 {[3]int{120, 140, 160}, nil, nil, ""},
		"a long outage":                  {[3]int{100, 101, 1900}, []Fault{outage(1000, 1880), outage(110, 990), outage(200, 300)}, nil, ""},
		"a failing resource":             {[3]int{1900, 100, 101}, nil, []string{"a"}, ""},
		"half an hour":                   {[3]int{100, 101, 1900}, nil, nil, tooLong},
		"half an hour after an outage":   {[3]int{100, 101, 1900}, []Fault{outage(101, 110)}, nil, tooLong},
		"half an hour before an outage":  {[3]int{100, 101, 1900}, []Fault{outage(1890, 1899)}, nil, tooLong},
		"overtaken by later events":      {[3]int{140, 110, 125}, nil, nil, tooLong},
		"waiting for a failing resource": {[3]int{1900, 1901, 1902}, nil, []string{"a"}, tooLong},
	} {
		t.Run(name, func(t *testing.T) {
			h := story(eventOf("a", "a", NoSequence), eventOf("b", "b", NoSequence), eventOf("c", "c", NoSequence))
			c := h.consume(Consumer{}, "a b c")
			for i, second := range test.delivered {
				c.Calls[i].At, c.Calls[i].Ended = at(second), at(second)
			}
			h.Faults, h.Failing = test.faults, test.failing
			require.Equal(t, test.want, broken(h))
			require.Equal(t, test.want != "", Check(h).LongestWait > 30*time.Second)
		})
	}
}

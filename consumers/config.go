package consumers

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/ordering"
)

// Mode says which of a resource's events a consumer is handed.
type Mode = ordering.Mode

const (
	// Latest hands over only what is newer than the state that the consumer
	// has. Use it to mirror state, such as a subscription's status.
	Latest = ordering.Latest
	// Every hands over each distinct event and marks a late one as stale. Use
	// it for money, where a payment that arrives late must still count.
	Every = ordering.Every
)

// Config describes a consumer. Name and Sources are required.
type Config struct {
	// Name is the consumer's identity: a new name starts again at the first
	// stored event. It has 1 to 64 letters, digits, '-' and '_'.
	Name string
	// Sources are the names of the sources to read.
	Sources []string
	// Types selects events by type. Empty selects all.
	Types event.Types
	// Mode matters for events that have a sequence. The default is [Every],
	// which drops no distinct event.
	Mode Mode
	// Concurrency is the most handlers that run at once. The default is 16.
	Concurrency int
	// Timeout ends a handler's context and fails the attempt. Zero means none.
	Timeout time.Duration
	Retry   Retry
	// Grace is how long running handlers may go on once shutdown begins. The
	// default is 10 s.
	Grace time.Duration
	// Lease is how long a silent copy keeps its place before another takes
	// over. The default is 5 s.
	Lease time.Duration
	// Log receives failures and changes of role. The zero value logs nothing.
	Log zerolog.Logger
}

// Retry is the schedule of a failing event: the wait starts at Min and doubles
// up to Max, and jitter lengthens each wait by up to a fifth. The defaults span
// a week.
type Retry struct {
	// Attempts is how many failures make a dead letter. The default is 1000.
	Attempts int
	// Min defaults to 1 s and Max to 10 min, each giving way to the other if
	// only that one is set.
	Min, Max time.Duration
}

const minLease = 100 * time.Millisecond

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Validate reports the first thing that [Run] would refuse in c.
func (c Config) Validate() error {
	switch {
	case !validName.MatchString(c.Name):
		return fmt.Errorf("consumer name %q must have 1 to 64 letters, digits, '-' and '_'", c.Name)
	case len(c.Sources) == 0:
		return errors.New("sources must name at least one source")
	case slices.ContainsFunc(c.Sources, func(name string) bool { return name == "" || strings.ContainsAny(name, ".*> \t\r\n") }):
		return fmt.Errorf("sources %q must be names of sources, without dots, spaces or wildcards", c.Sources)
	case c.Lease != 0 && c.Lease < minLease:
		return fmt.Errorf("lease must be at least %s", minLease)
	case c.Mode != "" && c.Mode != Latest && c.Mode != Every:
		return fmt.Errorf("mode must be %s or %s, not %q", Latest, Every, c.Mode)
	case c.Concurrency < 0, c.Retry.Attempts < 0:
		return errors.New("concurrency and retry attempts must not be negative")
	case min(c.Timeout, c.Grace, c.Retry.Min, c.Retry.Max) < 0:
		return errors.New("timeout, grace and retry waits must not be negative")
	case c.Retry.Max != 0 && c.Retry.Max < c.Retry.Min:
		return fmt.Errorf("retry max (%s) must not be below min (%s)", c.Retry.Max, c.Retry.Min)
	}
	if err := c.Types.Validate(); err != nil {
		return fmt.Errorf("types: %w", err)
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.Mode = cmp.Or(c.Mode, Every)
	c.Concurrency = cmp.Or(c.Concurrency, 16)
	c.Grace = cmp.Or(c.Grace, 10*time.Second)
	c.Lease = cmp.Or(c.Lease, 5*time.Second)
	c.Retry.Attempts = cmp.Or(c.Retry.Attempts, 1000)
	c.Retry.Max = cmp.Or(c.Retry.Max, max(10*time.Minute, c.Retry.Min))
	c.Retry.Min = cmp.Or(c.Retry.Min, min(time.Second, c.Retry.Max))
	return c
}

// wait returns the time between the given failure, counted from 1, and the next attempt.
func (r Retry) wait(failure int) time.Duration {
	wait := r.Min
	for ; failure > 1 && wait < r.Max; failure-- {
		wait += min(wait, r.Max-wait)
	}
	return max(wait, wait+rand.N(wait/5+1))
}

package crypto

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// KeySet is the keys behind a JWKS URL. The last good set serves through an
// outage. It is safe for concurrent use.
type KeySet struct {
	url    string
	wanted []Algorithm
	gap    time.Duration
	good   atomic.Pointer[snapshot]

	turn    sync.Mutex // held by the fetch that is waiting for its slot, or running
	started time.Time  // of the last fetch; guarded by turn

	mu      sync.Mutex
	running *fetch // has begun
	next    *fetch // has not begun, so it is fresh for whoever joins it
	status  KeyStatus
}

type snapshot struct {
	document []byte
	keys     []PublicKey
}

type fetch struct {
	done chan struct{}
	err  error
}

// KeyStatus is the health of a [KeySet].
type KeyStatus struct {
	// LastSuccess is when keys were last fetched; zero if never.
	LastSuccess time.Time
	// LastError is why the latest fetch failed; nil if it did not.
	LastError error
	// Keys is how many keys are in use.
	Keys int
	// Failures counts the fetches that failed.
	Failures uint64
}

// NewKeySet returns an empty set that keeps keys for the wanted algorithms and
// leaves at least gap between the starts of two fetches. It does no I/O.
func NewKeySet(address string, gap time.Duration, wanted ...Algorithm) (*KeySet, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("not a URL")
	}
	if err := checkKeyURL(u); err != nil {
		return nil, err
	}
	s := &KeySet{url: address, wanted: wanted, gap: gap}
	s.good.Store(&snapshot{})
	return s, nil
}

// Same reports whether both sets would hold the same keys.
func (s *KeySet) Same(other *KeySet) bool {
	return s.url == other.url && slices.Equal(s.wanted, other.wanted)
}

// Keys returns the last good set, without fetching.
func (s *KeySet) Keys() []PublicKey { return s.good.Load().keys }

// Status returns the set's health.
func (s *KeySet) Status() KeyStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

// Verify reports whether try accepts the sender's keys. It says no only after
// a fetch that began during this call has succeeded, because the sender may
// have just rotated. If that fetch fails, it returns the error.
func (s *KeySet) Verify(ctx context.Context, try func([]PublicKey) bool) (bool, error) {
	var tried *snapshot
	tryNew := func() bool {
		latest := s.good.Load()
		changed := latest != tried
		tried = latest
		return changed && try(latest.keys)
	}
	if tryNew() {
		return true, nil
	}
	// A fetch under way began too early to prove a no, but may bring a yes.
	s.mu.Lock()
	running := s.running
	s.mu.Unlock()
	if running != nil {
		_ = running.wait(ctx)
	}
	if tryNew() {
		return true, nil
	}
	if err := s.Refresh(ctx); err != nil {
		return false, err
	}
	return tryNew(), nil
}

// Refresh waits for a fetch that begins after the call. Callers share it.
func (s *KeySet) Refresh(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	if s.next == nil {
		s.next = &fetch{done: make(chan struct{})}
		go s.run(s.next)
	}
	next := s.next
	s.mu.Unlock()
	return next.wait(ctx)
}

func (f *fetch) wait(ctx context.Context) error {
	select {
	case <-f.done:
		return f.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *KeySet) run(f *fetch) {
	s.turn.Lock()
	defer s.turn.Unlock()
	time.Sleep(time.Until(s.started.Add(s.gap)))
	s.started = time.Now()

	s.mu.Lock()
	s.running, s.next = f, nil
	s.mu.Unlock()

	err := s.load()

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		f.err = fmt.Errorf("fetch keys: %w", err)
		s.status.Failures++
	} else {
		s.status.LastSuccess, s.status.Keys = time.Now(), len(s.Keys())
	}
	s.running, s.status.LastError = nil, f.err
	close(f.done)
}

func (s *KeySet) load() error {
	document, err := download(s.url)
	if err != nil {
		return err
	}
	keys, err := parseJWKS(document, s.wanted)
	if err == nil && !bytes.Equal(document, s.good.Load().document) {
		s.good.Store(&snapshot{document, keys})
	}
	return err
}

//go:build linux

package main

import (
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/bridge/bridge/tests/faults/history"
)

// slowCall is the most that one call in four takes, so that an overlap would show.
const slowCall = 8 * time.Millisecond

// sink is the merchant's HTTP application. It records each call.
type sink struct {
	url    string
	server *http.Server
	// failing makes most calls fail.
	failing atomic.Bool
	// released is closed when the failing resources and the blocked consumer may go on.
	released chan struct{}

	mu    sync.Mutex
	calls map[string][]*history.Call // by consumer
	// mended says of each event that was rejected whether it would now be accepted.
	mended map[string]bool
}

func startSink() (*sink, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &sink{url: "http://" + listener.Addr().String(), released: make(chan struct{}), calls: map[string][]*history.Call{}, mended: map[string]bool{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{consumer}/{process}", s.serve)
	s.server = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() { _ = s.server.Serve(listener) }()
	return s, nil
}

func (s *sink) close() { _ = s.server.Close() }

func (s *sink) serve(w http.ResponseWriter, r *http.Request) {
	consumer, held := r.PathValue("consumer"), true
	select {
	case <-s.released:
		held = false
	default:
	}
	blocked := held && allConsumers[consumer].Blocked
	fails := blocked || held && strings.HasPrefix(r.Header.Get("Bridge-Resource-Id"), failingPrefix) || s.failing.Load() && rand.N(5) > 0
	call := history.Call{ID: r.Header.Get("Bridge-Id"), Stale: r.Header.Get("Bridge-Stale") == "true", Process: unique.Make(r.PathValue("process")).Value()}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // its caller was gone before the call was complete
	}
	call.Body = history.DigestOf(body)

	recorded := s.begin(consumer, call, fails)
	outcome := recorded.Outcome
	if blocked {
		select {
		case <-s.released:
		case <-r.Context().Done():
			outcome = history.Abandoned
		}
	} else if rand.N(4) == 0 {
		time.Sleep(rand.N(slowCall))
	}
	s.end(recorded, outcome)

	switch {
	case outcome == history.Applied:
	case outcome == history.Rejected:
		w.WriteHeader(http.StatusUnprocessableEntity)
	case blocked, rand.N(4) == 0:
		panic(http.ErrAbortHandler) // hang up without an answer
	default:
		w.WriteHeader(http.StatusInternalServerError)
	}
}

// begin records a call and decides its outcome. One event in 500 is rejected
// until [sink.mend].
func (s *sink) begin(consumer string, call history.Call, fails bool) *history.Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch call.At, call.Outcome = time.Now(), history.Applied; {
	case fails:
		call.Outcome = history.Failed
	case crc32.ChecksumIEEE([]byte(call.ID))%500 == 0 && !strings.HasSuffix(call.ID, replaySuffix) && !s.mended[call.ID]:
		call.Outcome, s.mended[call.ID] = history.Rejected, false
	}
	call.Ended = call.At
	s.calls[consumer] = append(s.calls[consumer], &call)
	return &call
}

// end comes before the answer, so a caller that waits for it never overlaps the call.
func (s *sink) end(call *history.Call, outcome history.Outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	call.Ended, call.Outcome = time.Now(), outcome
}

// mend makes the sink accept the events that it has rejected so far.
func (s *sink) mend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.mended {
		s.mended[id] = true
	}
}

func (s *sink) callsOf(consumer string) (calls []history.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, call := range s.calls[consumer] {
		calls = append(calls, *call)
	}
	return calls
}

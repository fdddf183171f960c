//go:build linux

package main

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
	"unique"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/tests/faults/history"
	"github.com/bridge/bridge/tests/rig"
)

const (
	// connections is the most requests under way to one bridge.
	connections = 128
	// rest is how long a connection stays unused after a failure, so that an
	// outage does not spend the machine on refused attempts.
	rest = 500 * time.Millisecond
)

// sender is how one of the real senders delivers. Its statuses, attempts and
// timeout are the real ones. Its waits double, and are compressed: the attempts
// that Confirmo spreads over a day take two minutes.
type sender struct {
	signer             standin.Signer
	attempts           int
	timeout, firstWait time.Duration
	retries            func(status int) bool
}

func confirmoRetries(status int) bool {
	return history.Answer{Status: status}.AsksForRetry() || status >= 301 && status <= 303
}

// senders deliver requests, each attempt to any bridge, and record the answers.
type senders struct {
	bySource map[string]sender
	doors    []door
	// gate is read-locked by each attempt.
	gate sync.RWMutex
	// calm is closed when the faults are over, which cuts the waits short.
	calm chan struct{}
	// begun counts deliveries until their first answer, and open until their last.
	begun, open sync.WaitGroup

	mu         sync.Mutex
	deliveries []history.Delivery
	expired    []request
}

type door struct {
	client *fasthttp.HostClient
	slots  chan struct{}
}

func newSenders(confirmo *standin.Confirmo, links []*rig.Link) *senders {
	s := &senders{calm: make(chan struct{}), bySource: map[string]sender{
		subscriptions: {signer: confirmo, attempts: 10, timeout: 20 * time.Second, firstWait: 250 * time.Millisecond, retries: confirmoRetries},
		funds:         {signer: sixMM, attempts: 8, timeout: 5 * time.Second, firstWait: time.Second, retries: func(status int) bool { return status/100 != 2 }},
	}}
	for _, link := range links {
		client := &fasthttp.HostClient{Addr: link.Address(), MaxIdemponentCallAttempts: 1}
		s.doors = append(s.doors, door{client, make(chan struct{}, connections)})
	}
	return s
}

// send begins a delivery, and returns a channel that is closed when it is over.
func (s *senders) send(ctx context.Context, r request) <-chan struct{} {
	s.begun.Add(1)
	over := make(chan struct{})
	s.open.Go(func() {
		defer close(over)
		d := s.deliver(ctx, r)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.deliveries = append(s.deliveries, d); d.Expired() {
			s.expired = append(s.expired, r)
		}
	})
	return over
}

func (s *senders) deliver(ctx context.Context, r request) history.Delivery {
	from := s.bySource[r.Source]
	d := history.Delivery{Event: r.Event, Kind: r.kind, Strict: r.Source == funds, Began: time.Now()}
	for wait := from.firstWait; ; wait *= 2 {
		answer := s.attempt(ctx, from, r)
		if d.Answers = append(d.Answers, answer); len(d.Answers) == 1 {
			s.begun.Done()
		}
		if !from.retries(answer.Status) || len(d.Answers) == from.attempts {
			return d
		}
		select {
		case <-ctx.Done():
			return d
		case <-time.After(wait/2 + rand.N(wait)):
		case <-s.calm:
		}
	}
}

func (s *senders) attempt(ctx context.Context, from sender, r request) (answer history.Answer) {
	door := s.doors[rand.N(len(s.doors))]
	select {
	case door.slots <- struct{}{}:
	case <-ctx.Done():
		return answer
	}
	defer func() {
		if answer.AsksForRetry() {
			time.Sleep(rest)
		}
		<-door.slots
	}()
	s.gate.RLock()
	defer s.gate.RUnlock()

	post, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(post)
	defer fasthttp.ReleaseResponse(response)
	post.Header.SetMethod(fasthttp.MethodPost)
	post.SetRequestURI("http://" + door.client.Addr + "/webhooks/" + r.Source)
	post.SetBodyRaw(r.body)
	signed := r.body
	if r.kind == history.Forged {
		signed = append([]byte(" "), signed...)
	}
	for name, values := range from.signer.Sign(signed, time.Now()) {
		post.Header.Set(name, values[0])
	}
	if door.client.DoTimeout(post, response, from.timeout) != nil {
		door.client.CloseIdleConnections() // or each would cost another attempt
		return answer
	}
	return history.Answer{Status: response.StatusCode(), Result: unique.Make(gjson.GetBytes(response.Body(), "result").Str).Value()}
}

// hold waits for the attempts under way, and lets none begin until resume.
func (s *senders) hold() (resume func()) {
	s.gate.Lock()
	return s.gate.Unlock
}

// finish ends the deliveries that are waiting to retry, and then sends again,
// as a merchant would ask, those whose attempts ran out during an outage.
func (s *senders) finish(ctx context.Context) {
	close(s.calm)
	s.open.Wait()
	for _, r := range s.expired {
		s.send(ctx, r)
	}
	s.open.Wait()
}

package storage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bridge/bridge/internal/wait"
	"github.com/bridge/bridge/stream"
)

const (
	// settleTime lets a new subscription reach every server, and running bridges
	// reconnect to a server that has only just started.
	settleTime = 400 * time.Millisecond
	// firstAnswerWait is for subscribers that are slow, gone or not bridges, and
	// nextAnswerWait for more answers: NATS does not say how many to expect.
	firstAnswerWait = 2 * time.Second
	nextAnswerWait  = 300 * time.Millisecond
	// claimTries is how often a bridge gives way to another that is also asking.
	claimTries = 6
	// An answer tells the asker whether it has guessed a secret. So each secret of
	// a source takes guessTime, and one question may have only so many.
	guessTime  = 5 * time.Millisecond
	maxGuesses = 200
)

// Instance is a bridge's presence among those that use the same NATS account and
// namespace. They share streams and consumers, so they must be one installation,
// and sources of one name with no secret in common show that they are not.
type Instance struct {
	conn    *nats.Conn
	subject string
	// claims has the claim in force and the one being asked about. Either may be nil.
	claims atomic.Pointer[claims]
}

type claims struct{ current, tentative claim }

// Conflict is the error that another installation uses the same streams.
type Conflict struct {
	instance  string
	sources   []string
	tentative bool
}

func (c *Conflict) Error() string {
	return fmt.Sprintf("another bridge (%s) runs on this NATS account and namespace, and has no secret or secret path in common with this one for source %s. "+
		"The two would deliver each other's events: give each installation a nats.namespace of its own. "+
		"To rotate a secret, list the old and the new one until every bridge has the new one", c.instance, strings.Join(c.sources, ", "))
}

// Join announces a bridge with the given secrets by source, or returns a [Conflict].
// It uses a connection of its own, on which it does not hear itself.
func Join(ctx context.Context, server stream.Server, secrets map[string][]string) (*Instance, error) {
	i, err := connectInstance(server)
	if err != nil {
		return nil, err
	}
	// Of two that start at once, each listens before it asks, so one hears the other.
	if _, err = i.conn.Subscribe(i.subject, i.respond); err == nil {
		err = i.conn.Flush()
	}
	if err == nil && !wait.For(ctx, settleTime) {
		err = ctx.Err()
	}
	if err == nil {
		err = i.Change(ctx, secrets, func() error { return nil })
	}
	if err != nil {
		i.Close()
		return nil, err
	}
	return i, nil
}

// FindConflict returns the [Conflict] that [Join] would, without joining.
func FindConflict(ctx context.Context, server stream.Server, secrets map[string][]string) error {
	i, err := connectInstance(server)
	if err != nil {
		return err
	}
	defer i.Close()
	return i.ask(ctx, newClaim(secrets))
}

func connectInstance(server stream.Server) (*Instance, error) {
	server.Options = append(slices.Clone(server.Options), nats.NoEcho())
	js, err := server.Connect()
	if err != nil {
		return nil, err
	}
	i := &Instance{conn: js.Conn(), subject: stream.NamesOf(js).Subject(stream.InstancesSubject)}
	i.claims.Store(&claims{})
	return i, nil
}

// Close ends the presence.
func (i *Instance) Close() { i.conn.Close() }

// Change calls apply unless the secrets conflict with another bridge's, and makes
// them this bridge's if that succeeds. Do not call it beside itself.
func (i *Instance) Change(ctx context.Context, secrets map[string][]string, apply func() error) error {
	current, next := i.claims.Load().current, newClaim(secrets)
	defer func() { i.claims.Store(&claims{current: current}) }()
	for try := 1; !next.onlyAddsTo(current); try++ {
		i.claims.Store(&claims{current, next})
		err := i.ask(ctx, next)
		if err == nil {
			break
		}
		if conflict, ok := errors.AsType[*Conflict](err); !ok || !conflict.tentative || try == claimTries {
			return err
		}
		// The other may be refused itself, and must not take this one with it.
		i.claims.Store(&claims{current: current})
		if !wait.For(ctx, rand.N(4*nextAnswerWait)) {
			return ctx.Err()
		}
	}
	if err := apply(); err != nil {
		return err
	}
	current = next
	return nil
}

// Recheck returns a [Conflict] with a bridge that could not be heard before.
func (i *Instance) Recheck(ctx context.Context) *Conflict {
	if conflict, ok := errors.AsType[*Conflict](i.ask(ctx, i.claims.Load().current)); ok && !conflict.tentative {
		return conflict
	}
	return nil
}

// ask compares a claim with those of all other bridges.
func (i *Instance) ask(ctx context.Context, c claim) error {
	q, key, err := c.ask()
	if err != nil || len(c) == 0 {
		return err
	}
	answers, err := i.gather(ctx, q)
	if err != nil {
		return fmt.Errorf("could not compare the sources with those of other bridges; try again when NATS is reachable: %w", err)
	}
	var found error
	for _, a := range answers {
		// What cannot be read does not come from a bridge.
		if sources, _ := a.conflicts(key); len(sources) > 0 && (found == nil || !a.Tentative) {
			found = &Conflict{a.Instance, sources, a.Tentative}
		}
	}
	return found
}

func (i *Instance) gather(ctx context.Context, q question) (answers []answer, err error) {
	data, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	reconnects := i.conn.Stats().Reconnects
	// Not an _INBOX: a bridge that may not publish to those would be silent, and so agree.
	inbox, err := i.conn.SubscribeSync(fmt.Sprintf("%s.%x", i.subject, rand.Uint64()))
	if err != nil {
		return nil, err
	}
	defer func() { _ = inbox.Unsubscribe() }()
	if err := i.conn.PublishRequest(i.subject, inbox.Subject, data); err != nil {
		return nil, err
	}
	for wait := firstAnswerWait; ctx.Err() == nil; {
		msg, err := inbox.NextMsg(wait)
		if errors.Is(err, nats.ErrNoResponders) {
			return answers, nil
		}
		if errors.Is(err, nats.ErrTimeout) { // silence counts only on a connection that worked throughout
			if err = i.conn.FlushTimeout(firstAnswerWait); err == nil && i.conn.Stats().Reconnects != reconnects {
				err = nats.ErrDisconnected
			}
			return answers, err
		}
		if err != nil {
			return nil, err
		}
		var a answer
		if json.Unmarshal(msg.Data, &a) == nil {
			answers, wait = append(answers, a), nextAnswerWait
		}
	}
	return nil, ctx.Err()
}

// respond answers one question at a time, for each claim.
func (i *Instance) respond(msg *nats.Msg) {
	var q question
	if json.Unmarshal(msg.Data, &q) != nil {
		return
	}
	var guesses int
	for _, points := range q.Sources {
		guesses = max(guesses, len(points))
	}
	if guesses > maxGuesses {
		return
	}
	host, _ := os.Hostname()
	reply := func(c claim, tentative bool) {
		a, err := c.answer(q)
		a.Instance, a.Tentative = fmt.Sprintf("process %d on %s", os.Getpid(), host), tentative
		if data, _ := json.Marshal(a); err == nil {
			_ = msg.Respond(data)
		}
	}
	held := i.claims.Load()
	if held.tentative != nil {
		reply(held.tentative, true)
	}
	reply(held.current, false)
	time.Sleep(time.Duration(guesses) * guessTime)
}

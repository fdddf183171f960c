// Package remoteguard lets any client of an embedded server use the disk guard
// of the process that runs that server, by NATS requests.
package remoteguard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bridge/bridge/internal/wait"
)

// ServerPrefix starts the name of a server that has a guard. No other is asked,
// since someone else's NATS need not permit the requests.
const ServerPrefix = "bridge-guarded-"

const (
	subjectPrefix = "bridge.guard."
	// Admit and done carry the id of a write, and admit its size in a header.
	subjectAdmit  = subjectPrefix + "admit"
	subjectDone   = subjectPrefix + "done"
	subjectBorrow = subjectPrefix + "borrow"
	subjectReturn = subjectPrefix + "return"

	headerSize    = "Bridge-Size"
	headerRefusal = "Bridge-Refusal"

	// answerWait covers the moment in which the guard reconnects after a restart.
	answerWait = 5 * time.Second
	// restartWait covers the restart of a server with a large store.
	restartWait = 5 * time.Minute
	retryPause  = 50 * time.Millisecond
)

// Guarded reports whether conn leads to a server that has a guard.
func Guarded(conn *nats.Conn) bool {
	return strings.HasPrefix(conn.ConnectedServerName(), ServerPrefix)
}

// Admit asks the guard, if there is one, for a write of up to size bytes. Call
// done when the write has ended.
func Admit(ctx context.Context, conn *nats.Conn, size int64) (done func(), err error) {
	if !Guarded(conn) {
		return func() {}, nil
	}
	id := []byte(rand.Text())
	request := &nats.Msg{Subject: subjectAdmit, Data: id, Header: nats.Header{headerSize: {strconv.FormatInt(size, 10)}}}
	noGuardYet := func(err error) bool { return errors.Is(err, nats.ErrNoResponders) }
	if _, err := askUntil(ctx, conn, request, answerWait, noGuardYet); err != nil {
		return nil, err
	}
	return func() { _ = conn.Publish(subjectDone, id) }, nil
}

// Borrow asks a [Guarded] server for all the room that pruning may use, and
// returns its size in bytes once the server can write. Call [Return] afterwards.
func Borrow(ctx context.Context, conn *nats.Conn) (room int64, err error) {
	answer, err := askUntil(ctx, conn, &nats.Msg{Subject: subjectBorrow}, restartWait, func(error) bool { return !conn.IsClosed() })
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(answer.Header.Get(headerSize), 10, 64)
}

// Return ends what [Borrow] began. The guard also does that by itself in time.
func Return(ctx context.Context, conn *nats.Conn) {
	_, _ = ask(context.WithoutCancel(ctx), conn, &nats.Msg{Subject: subjectReturn})
}

// askUntil repeats a request for up to limit, for as long as its errors pass.
func askUntil(ctx context.Context, conn *nats.Conn, request *nats.Msg, limit time.Duration, passing func(error) bool) (*nats.Msg, error) {
	for deadline := time.Now().Add(limit); ; {
		answer, err := ask(ctx, conn, request)
		if err == nil || !passing(err) || time.Now().After(deadline) {
			return answer, err
		}
		if !wait.For(ctx, retryPause) {
			return nil, errors.Join(err, ctx.Err())
		}
	}
}

func ask(ctx context.Context, conn *nats.Conn, request *nats.Msg) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	answer, err := conn.RequestMsgWithContext(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("ask the serving bridge for room on its disk: %w", err)
	}
	if answer.Header.Get(headerRefusal) != "" {
		return nil, errors.New(string(answer.Data))
	}
	return answer, nil
}

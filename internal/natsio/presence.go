package natsio

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

const presenceTimeout = 2 * time.Second

// Announce answers on a subject until end is called. Nothing is stored, so a
// process that dies is absent at once.
func Announce(conn *nats.Conn, subject string) (end func(), err error) {
	presence, err := conn.Subscribe(subject, func(msg *nats.Msg) { _ = msg.Respond(nil) })
	return func() { _ = presence.Unsubscribe() }, err
}

// Present reports whether any process announces a subject. An error means that
// this is not known.
func Present(ctx context.Context, conn *nats.Conn, subject string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, presenceTimeout)
	defer cancel()
	switch _, err := conn.RequestWithContext(ctx, subject, nil); {
	case errors.Is(err, nats.ErrNoResponders):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("no answer on the NATS subject %s: %w", subject, err)
	}
	return true, nil
}

package backup

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/stream"
)

const (
	// trailStep is two of the largest blocks that NATS stores messages in.
	trailStep = 16 << 20
	// trailTime is well inside the 5 s of silence after which NATS drops an upload.
	trailTime = 2 * time.Second
)

// trail keeps a server's memory flat during an upload. NATS holds each block
// for ten seconds after writing it, which at this speed is gigabytes, but lets
// go of one that is read to its end. So trail reads along, a step behind.
//
// A cluster answers no reads until the upload is over.
type trail struct {
	js     jetstream.JetStream
	stream string
	bytes  int
	// The messages after read and up to written are due at the next step.
	read, written uint64
}

// follow is told of each message that is uploaded.
func (t *trail) follow(ctx context.Context, sequence uint64, size int) {
	if t.bytes += size; t.bytes < trailStep || t.js.Conn().ConnectedClusterName() != "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, trailTime)
	defer cancel()
	if t.written > t.read {
		for range stream.Scan(ctx, t.js, stream.Range{Stream: t.stream, From: t.read + 1, To: t.written, HeadersOnly: true, Unsynced: true}) {
			continue // an error costs only memory
		}
	}
	t.bytes, t.read, t.written = 0, t.written, sequence
}

package retention

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/natsio"
	"github.com/bridge/bridge/stream"
)

// Job is work on a whole store that others must not get in the way of. A
// process shows that it is doing one by answering on a subject, so a crash
// leaves no lock behind.
type Job string

// The jobs.
const (
	Backup  Job = "bridge.backup"
	Restore Job = "bridge.restore"
)

// Begin shows the job as running until end is called.
func (j Job) Begin(js jetstream.JetStream) (end func(), err error) {
	return natsio.Announce(js.Conn(), stream.NamesOf(js).Subject(string(j)))
}

// Running reports whether any process is doing the job, or may be: one that
// does not answer in time may only be busy.
func (j Job) Running(ctx context.Context, js jetstream.JetStream) bool {
	running, err := j.ask(ctx, js)
	return running || err != nil
}

func (j Job) ask(ctx context.Context, js jetstream.JetStream) (running bool, err error) {
	return natsio.Present(ctx, js.Conn(), stream.NamesOf(js).Subject(string(j)))
}

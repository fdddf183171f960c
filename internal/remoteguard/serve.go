package remoteguard

import (
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// writeTime is how long the room of a write is held for a client that has died.
const writeTime = 30 * time.Second

// Guard is the side of the process that runs the server.
type Guard struct {
	// Admit reserves room for a write until done is called, or refuses it.
	Admit func(size int64) (done func(), err error)
	// Lend frees what it can for pruning and returns the room, or an error for
	// as long as the server cannot write. TakeBack undoes it.
	Lend     func() (room int64, err error)
	TakeBack func()
}

// Serve answers requests until conn is closed.
func (g Guard) Serve(conn *nats.Conn) error {
	var writes sync.Map // from the id of a write to its done function
	finish := func(id string) {
		if done, found := writes.LoadAndDelete(id); found {
			done.(func())()
		}
	}
	admit := func(request *nats.Msg) error {
		size, err := strconv.ParseUint(request.Header.Get(headerSize), 10, 62)
		if err != nil {
			return errors.New("the request has no size")
		}
		done, err := g.Admit(int64(size))
		if err != nil {
			return err
		}
		id := string(request.Data)
		finish(id)
		expiry := time.AfterFunc(writeTime, func() { finish(id) })
		writes.Store(id, func() {
			expiry.Stop()
			done()
		})
		return nil
	}
	_, err := conn.Subscribe(subjectPrefix+"*", func(request *nats.Msg) {
		var room int64
		var err error
		switch request.Subject {
		case subjectAdmit:
			err = admit(request)
		case subjectDone:
			finish(string(request.Data))
			return
		case subjectBorrow:
			room, err = g.Lend()
		case subjectReturn:
			g.TakeBack()
		}
		answer := &nats.Msg{Header: nats.Header{headerSize: {strconv.FormatInt(room, 10)}}}
		if err != nil {
			answer = &nats.Msg{Header: nats.Header{headerRefusal: {"true"}}, Data: []byte(err.Error())}
		}
		_ = request.RespondMsg(answer) // the client times out
	})
	return err
}

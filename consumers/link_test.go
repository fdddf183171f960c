package consumers_test

import (
	"bytes"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/streamtest"
	"github.com/bridge/bridge/stream"
)

// link is a connection to the server that a test can cut.
type link struct {
	store *stream.Store

	mu   sync.Mutex
	down bool
	conn net.Conn
	// beforeWrite, if set, sees what is about to be sent.
	beforeWrite atomic.Pointer[func([]byte)]
}

func newLink(t *testing.T, server *streamtest.Server) *link {
	dir, l := datadir.Dir(server.Dir), new(link)
	token, err := dir.Credential(datadir.NATSToken)
	require.NoError(t, err)
	address, err := dir.Address()
	require.NoError(t, err)
	l.store, err = stream.Dial(t.Context(), stream.Server{URL: address, Options: []nats.Option{nats.Token(token), nats.SetCustomDialer(l)}})
	require.NoError(t, err)
	t.Cleanup(l.store.Close)
	return l
}

func (l *link) Dial(network, address string) (_ net.Conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down {
		return nil, errors.New("the link is cut")
	}
	if l.conn, err = net.Dial(network, address); err != nil {
		return nil, err
	}
	return watchedConn{l.conn, l}, nil
}

type watchedConn struct {
	net.Conn
	link *link
}

func (c watchedConn) Write(data []byte) (int, error) {
	if hook := c.link.beforeWrite.Load(); hook != nil {
		(*hook)(data)
	}
	return c.Conn.Write(data)
}

// holdAt stops sending at the first request that contains text, until release.
func (l *link) holdAt(text string) (held <-chan struct{}, release func()) {
	reached, released := make(chan struct{}), make(chan struct{})
	l.beforeWrite.Store(new(func(data []byte) {
		if bytes.Contains(data, []byte(text)) {
			l.beforeWrite.Store(nil)
			close(reached)
			<-released
		}
	}))
	return reached, sync.OnceFunc(func() { close(released) })
}

func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = true
	_ = l.conn.Close()
}

func (l *link) mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = false
}

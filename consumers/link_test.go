package consumers_test

import (
	"errors"
	"net"
	"sync"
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
	l.conn, err = net.Dial(network, address)
	return l.conn, err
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

package stream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/datadir"
)

// ErrNotServing means that no bridge is serving a data folder.
var ErrNotServing = errors.New("no `bridge serve` is running on it")

// Server says how to reach a NATS server or cluster.
type Server struct {
	// URL is one address, or several with commas between them.
	URL string
	// Domain is the JetStream domain, if there is one.
	Domain string
	// Namespace is the bridge's nats.namespace, if it has one.
	Namespace string
	// Options add credentials, TLS and the like.
	Options []nats.Option
}

// Connect opens a connection that reconnects for ever and, while it is down,
// fails a write at once instead of keeping it for later.
func (s Server) Connect() (jetstream.JetStream, error) {
	options := append([]nats.Option{
		nats.Name("bridge"),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.ReconnectBufSize(-1),
		nats.IgnoreAuthErrorAbort(),
		// Notice a frozen server or a cut link within seconds.
		nats.PingInterval(2 * time.Second),
		nats.FlusherTimeout(3 * time.Second),
		// The default prints to standard error. Callers see failures as results.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}, s.Options...)
	conn, err := nats.Connect(s.URL, options...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	js, err := jetstream.New(conn)
	if s.Domain != "" {
		js, err = jetstream.NewWithDomain(conn, s.Domain)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return namespaced{js, Names{s.Namespace}}, nil
}

// Dial opens the store on a NATS server that a bridge writes to. Close it when
// you are done.
func Dial(ctx context.Context, server Server) (*Store, error) {
	js, err := server.Connect()
	if err != nil {
		return nil, err
	}
	store, err := Open(ctx, js)
	if err != nil {
		js.Conn().Close()
	}
	return store, err
}

// DialDir opens the store of the bridge that is serving a data folder, with
// the address and credentials that it keeps there. The connection follows the
// bridge through restarts, to another port too.
func DialDir(ctx context.Context, dataDir string) (*Store, error) {
	options, err := datadir.Dir(dataDir).ClientOptions()
	var store *Store
	if err == nil {
		store, err = Dial(ctx, Server{Options: options})
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, nats.ErrNoServers) {
		err = ErrNotServing
	}
	if err != nil {
		return nil, fmt.Errorf("data folder %s: %w", dataDir, err)
	}
	return store, nil
}

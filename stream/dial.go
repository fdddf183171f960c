package stream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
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

var validNamespace = regexp.MustCompile(`^[A-Za-z0-9_-]{1,32}$`)

// ParseNamespace returns a namespace in the form that names have it: lower case,
// so that no name of one installation is that of another.
func ParseNamespace(written string) (string, error) {
	namespace := strings.ToLower(written)
	switch {
	case !validNamespace.MatchString(written):
		return "", fmt.Errorf("%q is not a namespace; use 1 to 32 letters, digits, '-' and '_', such as staging", written)
	case slices.Contains([]string{"webhooks", "quarantine", "bridge"}, namespace):
		return "", fmt.Errorf("%q starts the subjects of an installation without a namespace; choose another word, such as staging", namespace)
	}
	return namespace, nil
}

// Connect opens a connection that reconnects for ever and, while it is down,
// fails a write at once instead of keeping it for later. A request that a limit
// or a missing permission stops returns [ErrRefused].
func (s Server) Connect() (_ jetstream.JetStream, err error) {
	if s.Namespace != "" {
		if s.Namespace, err = ParseNamespace(s.Namespace); err != nil {
			return nil, err
		}
	}
	denials := newDenials()
	options := append([]nats.Option{
		nats.Name("bridge"),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.ReconnectBufSize(-1),
		nats.IgnoreAuthErrorAbort(),
		// Notice a frozen server or a cut link within seconds.
		nats.PingInterval(2 * time.Second),
		nats.FlusherTimeout(3 * time.Second),
		nats.ErrorHandler(denials.handle),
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
	return namespaced{connection{js, denials}, Names{s.Namespace}}, nil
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

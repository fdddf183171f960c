package datadir

import (
	"net"

	"github.com/nats-io/nats.go"
)

// ClientOptions lead a NATS client to the embedded server, whatever its URL.
func (d Dir) ClientOptions() ([]nats.Option, error) {
	token, err := d.Credential(NATSToken)
	return []nats.Option{nats.Token(token), nats.SetCustomDialer(d)}, err
}

// Dial connects to the embedded server wherever it listens now, so that a NATS
// client with d as its dialer follows a bridge through restarts.
func (d Dir) Dial(network, _ string) (net.Conn, error) {
	address, err := d.Address()
	if err != nil {
		return nil, err
	}
	return net.DialTimeout(network, address, nats.DefaultTimeout)
}

package datadir

import (
	"net"
	"time"
)

// Dial connects to the embedded server wherever it listens now, so that a NATS
// client with d as its dialer follows a bridge through restarts.
func (d Dir) Dial(network, _ string) (net.Conn, error) {
	address, err := d.Address()
	if err != nil {
		return nil, err
	}
	return net.DialTimeout(network, address, 2*time.Second)
}

package rig

import (
	"net"
	"sync"
	"time"
)

// Condition is the state of a [Link]. The zero value is a sound link.
type Condition struct {
	// Silent holds all bytes back, as a network that drops packets does. What
	// was sent meanwhile arrives late, once the link is sound again.
	Silent bool
	// Broken ends every connection, and each new one at once.
	Broken bool
	// Delay is waited before each piece of data, in both directions.
	Delay time.Duration
}

// Link is a TCP proxy on loopback that stands for a network cable.
type Link struct {
	target   string
	listener net.Listener

	mu        sync.Mutex
	changed   *sync.Cond
	condition Condition
	conns     map[net.Conn]bool
}

// NewLink starts a sound link to the target address.
func NewLink(target string) (*Link, error) {
	listener := listenOnFreePort()
	l := &Link{target: target, listener: listener, conns: map[net.Conn]bool{}}
	l.changed = sync.NewCond(&l.mu)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(conn)
		}
	}()
	return l, nil
}

// Address returns the host and port to dial instead of the target.
func (l *Link) Address() string { return l.listener.Addr().String() }

// Set changes the link's condition.
func (l *Link) Set(condition Condition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.condition = condition
	l.changed.Broadcast()
	if condition.Broken {
		for conn := range l.conns {
			_ = conn.Close()
		}
	}
}

// Close ends the link and its connections.
func (l *Link) Close() {
	_ = l.listener.Close()
	l.Set(Condition{Broken: true})
}

func (l *Link) carry(near net.Conn) {
	defer l.track(near)()
	if l.await().Broken {
		return
	}
	far, err := net.Dial("tcp", l.target)
	if err != nil {
		return
	}
	defer l.track(far)()
	var directions sync.WaitGroup
	directions.Go(func() { l.pump(far, near) })
	l.pump(near, far)
	directions.Wait()
}

// track lets [Link.Set] close a connection, until the returned function does.
func (l *Link) track(conn net.Conn) (release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[conn] = true
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.conns, conn)
		_ = conn.Close()
	}
}

// pump copies one direction. Its end, too, crosses only a link that is not silent.
func (l *Link) pump(to, from net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		condition := l.await()
		if err != nil || condition.Broken {
			return
		}
		time.Sleep(condition.Delay)
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// await returns the link's condition once it is not silent.
func (l *Link) await() Condition {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.condition.Silent {
		l.changed.Wait()
	}
	return l.condition
}

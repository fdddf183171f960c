package embedded

import (
	"crypto/subtle"

	"github.com/nats-io/nats-server/v2/server"
)

// logins checks clients' tokens, and keeps them waiting until the start is over.
// One that came in sooner could create a stream over a folder that NATS has
// failed to load, or be told of a duplicate that is not synced yet.
type logins struct {
	token    string
	released chan struct{}
	allowed  bool
}

func newLogins(token string) *logins { return &logins{token: token, released: make(chan struct{})} }

// release ends the wait. Unless allowed is set, every client is refused.
func (l *logins) release(allowed bool) {
	l.allowed = allowed
	close(l.released)
}

// Check implements [server.Authentication].
func (l *logins) Check(client server.ClientAuthentication) bool {
	if subtle.ConstantTimeCompare([]byte(client.GetOpts().Token), []byte(l.token)) != 1 {
		return false
	}
	<-l.released
	return l.allowed
}

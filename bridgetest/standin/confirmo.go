package standin

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

// Confirmo signs as Confirmo does, and serves its keys on loopback.
type Confirmo struct {
	url    string
	server *http.Server

	mu   sync.Mutex
	keys []ed25519.PrivateKey // published, the one that signs first
	down bool
}

// NewConfirmo starts a key server with one fresh key. Close it when you are done.
func NewConfirmo() (*Confirmo, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	c := &Confirmo{url: "http://" + listener.Addr().String() + "/.well-known/jwks.json"}
	c.Rotate()
	c.server = &http.Server{Handler: http.HandlerFunc(c.serveKeys), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = c.server.Serve(listener) }()
	return c, nil
}

// JWKSURL is the value for a source's jwks_url.
func (c *Confirmo) JWKSURL() string { return c.url }

// Close stops the key server.
func (c *Confirmo) Close() { _ = c.server.Close() }

// Rotate signs with a new key from now on. The previous key stays published
// until the next rotation.
func (c *Confirmo) Rotate() {
	_, key, _ := ed25519.GenerateKey(nil) // the system's random source does not fail
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keys = append([]ed25519.PrivateKey{key}, c.keys[:min(1, len(c.keys))]...)
}

// SetDown makes the key server answer 503, or work again.
func (c *Confirmo) SetDown(down bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down = down
}

func (c *Confirmo) serveKeys(w http.ResponseWriter, _ *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.down {
		http.Error(w, "down", http.StatusServiceUnavailable)
		return
	}
	var keys []json.RawMessage
	for _, key := range c.keys {
		x := base64.RawURLEncoding.EncodeToString(key.Public().(ed25519.PublicKey))
		keys = append(keys, fmt.Appendf(nil, `{"kty":"OKP","crv":"Ed25519","use":"sig","alg":"EdDSA","kid":%q,"x":%q}`, x[:8], x))
	}
	fmt.Fprintf(w, `{"keys":%s}`, mustJSON(keys))
}

func (c *Confirmo) signingKey() ed25519.PrivateKey {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.keys[0]
}

// PublicKey returns the key that verifies what is signed now.
func (c *Confirmo) PublicKey() ed25519.PublicKey { return c.signingKey().Public().(ed25519.PublicKey) }

// Sign implements [Signer].
func (c *Confirmo) Sign(body []byte, at time.Time) http.Header {
	id, stamp := cmp.Or(gjson.GetBytes(body, "id").String(), "none"), strconv.FormatInt(at.Unix(), 10)
	signature := ed25519.Sign(c.signingKey(), append([]byte(id+"."+stamp+"."), body...))
	return http.Header{
		"Content-Type":      {"application/json"},
		"Webhook-Id":        {id},
		"Webhook-Timestamp": {stamp},
		"Webhook-Signature": {"v1a," + base64.StdEncoding.EncodeToString(signature)},
	}
}

// SubscriptionEvent is a Confirmo event. Body fills in what is left out.
type SubscriptionEvent struct {
	ID           string          `json:"id"`
	Type         string          `json:"type"`
	Timestamp    time.Time       `json:"timestamp"`
	Sequence     int64           `json:"sequence"`
	ResourceType string          `json:"resourceType"`
	ResourceID   string          `json:"resourceId"`
	Data         json.RawMessage `json:"data"`
}

// Body returns the event in JSON, with a fresh id unless it has one.
func (e SubscriptionEvent) Body() []byte {
	e.ID = cmp.Or(e.ID, rand.Text())
	e.Type = cmp.Or(e.Type, "subscription.activated")
	e.Timestamp = cmp.Or(e.Timestamp, sampleTime)
	e.ResourceType = cmp.Or(e.ResourceType, "subscription")
	e.ResourceID = cmp.Or(e.ResourceID, "sub_1")
	if e.Data == nil {
		e.Data = json.RawMessage("{}")
	}
	return mustJSON(e)
}

// sampleTime is fixed, so that the same event always has the same body.
var sampleTime = time.Date(2026, time.June, 1, 12, 0, 0, 0, time.UTC)

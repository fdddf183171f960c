// Command plain is the receiver that the benchmarks compare the bridge with. It
// is what a careful developer would write first: net/http, the standard
// library's cryptography and JSON, and one synchronous publish per request, on
// the same server with the same settings as the bridge.
package main

import (
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/stream/embedded"
)

var (
	dataDir   = flag.String("data", "", "the embedded server's folder")
	natsURL   = flag.String("nats", "", "an external server to use instead")
	secret    = flag.String("secret", "", "the HMAC secret")
	publicKey = flag.String("key", "", "the Ed25519 public key, in base64")
)

// envelope has the fields that identify an event, for all the senders here.
type envelope struct {
	ID           string      `json:"id"`
	ResourceID   string      `json:"resourceId"`
	OrderID      json.Number `json:"orderId"`
	TargetStatus string      `json:"targetStatus"`
}

// scheme checks a signature and names the event and its resource.
type scheme struct {
	verify   func(h http.Header, body []byte) bool
	identify func(h http.Header, e envelope) (id, resource string)
}

func schemes(key ed25519.PublicKey) map[string]scheme {
	return map[string]scheme{
		"6mm": {
			func(h http.Header, body []byte) bool {
				stamp := h.Get("X-Agent-Timestamp")
				return fresh(stamp) && validMAC(h.Get("X-Agent-Signature"), stamp+h.Get("X-Agent-Nonce"), body)
			},
			func(_ http.Header, e envelope) (string, string) {
				return e.OrderID.String() + ":" + e.TargetStatus, e.OrderID.String()
			},
		},
		"confirmo": {
			func(h http.Header, body []byte) bool {
				stamp := h.Get("Webhook-Timestamp")
				signature, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(h.Get("Webhook-Signature"), "v1a,"))
				return fresh(stamp) && ed25519.Verify(key, append([]byte(h.Get("Webhook-Id")+"."+stamp+"."), body...), signature)
			},
			func(_ http.Header, e envelope) (string, string) { return e.ID, e.ResourceID },
		},
		"stripe": {
			func(h http.Header, body []byte) bool {
				stamp, signature, _ := strings.Cut(strings.TrimPrefix(h.Get("Stripe-Signature"), "t="), ",v1=")
				return fresh(stamp) && validMAC(signature, stamp+".", body)
			},
			func(_ http.Header, e envelope) (string, string) { return e.ID, e.ID },
		},
		"github": {
			func(h http.Header, body []byte) bool {
				return validMAC(strings.TrimPrefix(h.Get("X-Hub-Signature-256"), "sha256="), "", body)
			},
			func(h http.Header, _ envelope) (string, string) { return h.Get("X-GitHub-Delivery"), "repository" },
		},
	}
}

func fresh(stamp string) bool {
	seconds, err := strconv.ParseInt(stamp, 10, 64)
	return err == nil && time.Since(time.Unix(seconds, 0)).Abs() <= 5*time.Minute
}

func validMAC(signature, prefix string, body []byte) bool {
	mac := hmac.New(sha256.New, []byte(*secret))
	mac.Write([]byte(prefix))
	mac.Write(body)
	given, err := hex.DecodeString(signature)
	return err == nil && hmac.Equal(given, mac.Sum(nil))
}

func receive(js jetstream.JetStream, name string, s scheme) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 8<<20))
		if err != nil || !s.verify(r.Header, body) {
			http.Error(w, `{"result":"INVALID_SIGNATURE"}`, http.StatusUnauthorized)
			return
		}
		var e envelope
		if err := json.Unmarshal(body, &e); err != nil {
			http.Error(w, `{"result":"MALFORMED"}`, http.StatusBadRequest)
			return
		}
		id, resource := s.identify(r.Header, e)
		switch ack, err := js.Publish(r.Context(), "webhooks."+name+".resource."+resource, body, jetstream.WithMsgID(name+":"+id)); {
		case err != nil:
			http.Error(w, `{"result":"FAILED"}`, http.StatusServiceUnavailable)
		case ack.Duplicate:
			fmt.Fprint(w, `{"result":"DUPLICATE"}`)
		default:
			fmt.Fprint(w, `{"result":"RECEIVED"}`)
		}
	}
}

func connect(ctx context.Context) (jetstream.JetStream, error) {
	if *natsURL != "" {
		return stream.Server{URL: *natsURL}.Connect()
	}
	server, err := embedded.Start(ctx, embedded.Options{Dir: *dataDir, Listen: "127.0.0.1:0", Log: zerolog.Nop()})
	if err != nil {
		return nil, err
	}
	return server.Connect()
}

func run(ctx context.Context) error {
	key, err := base64.StdEncoding.DecodeString(*publicKey)
	if err != nil {
		return err
	}
	js, err := connect(ctx)
	if err != nil {
		return err
	}
	if _, err := stream.Provision(ctx, js, stream.Settings{}); err != nil {
		return err
	}
	for name, s := range schemes(key) {
		http.Handle("POST /webhooks/"+name, receive(js, name, s))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf(`{"listen":%q,"message":"receiving"}`+"\n", listener.Addr())
	return http.Serve(listener, nil)
}

func main() {
	flag.Parse()
	log.Fatal(run(context.Background()))
}

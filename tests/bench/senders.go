package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/bridge/bridge/bridgetest/standin"
	"github.com/bridge/bridge/senders"
)

// resources is how many resources the events of a sender with sequences are spread over.
const resources = 10_000

// sender makes the requests of one preset.
type sender struct {
	name     string
	settings string // of its source, in YAML
	signer   standin.Signer
	event    func(n int) []byte // the nth distinct event, a JSON object
}

func sixMM(*lab) sender {
	return sender{"6mm", "secrets: " + secret + ", merchant: 16", standin.SixMM{Secret: secret}, func(n int) []byte {
		return standin.FundsEvent{OrderID: 1<<60 + uint64(n)}.Body()
	}}
}

func confirmo(l *lab) sender {
	return sender{"confirmo", "jwks_url: '" + l.confirmo.JWKSURL() + "'", l.confirmo, func(n int) []byte {
		return standin.SubscriptionEvent{ID: fmt.Sprintf("evt_%022d", n), ResourceID: fmt.Sprint("sub_", n%resources), Sequence: int64(n)}.Body()
	}}
}

func stripe(*lab) sender {
	return preset("stripe", `{"id":"evt_%022[1]d","livemode":true,"type":"charge.succeeded","data":{"object":{"object":"charge","id":"ch_%[2]d"}}}`)
}

func github(*lab) sender {
	return preset("github", `{"action":"opened","issue":{"id":%d},"repository":{"id":%d}}`)
}

// preset signs with the preset's own description; the plain receiver checks the
// signatures independently. The format takes the event's and resource's numbers.
func preset(name, format string) sender {
	source, err := senders.NewSource(senders.Config{Sender: senders.Description{Extends: name}, Secrets: []string{secret}})
	if err != nil {
		panic(err)
	}
	return sender{name, "secrets: " + secret, presetSigner{source}, func(n int) []byte { return fmt.Appendf(nil, format, n, n%resources) }}
}

type presetSigner struct{ source *senders.Source }

func (p presetSigner) Sign(body []byte, at time.Time) http.Header {
	signed, err := p.source.Sign(body, at)
	if err != nil {
		panic(err)
	}
	return signed.Header
}

// request returns the nth event as it goes over the wire, with a body of the given size.
func (s sender) request(n, size int) []byte {
	body := pad(s.event(n), size)
	request := bytes.NewBuffer(make([]byte, 0, len(body)+400))
	fmt.Fprintf(request, "POST /webhooks/%s HTTP/1.1\r\nHost: bench\r\nContent-Length: %d\r\n", s.name, len(body))
	_ = s.signer.Sign(body, time.Now()).Write(request)
	request.WriteString("\r\n")
	request.Write(body)
	return request.Bytes()
}

// lineItems is JSON of the kind that makes real bodies large: many small
// objects, which cost a parser more than one long string does.
var lineItems = func() (items []byte) {
	random := rand.New(rand.NewPCG(1, 1))
	for len(items) < 1<<20 {
		items = fmt.Appendf(items, `{"sku":"%016x","quantity":%d,"price":"%d.99","taxed":true},`, random.Uint64(), random.IntN(9)+1, random.IntN(500))
	}
	return items
}()

// pad adds line items to a JSON object until it has exactly size bytes.
func pad(object []byte, size int) []byte {
	body := append(make([]byte, 0, size), object[:len(object)-1]...)
	body = append(body, `,"items":[`...)
	room := lineItems[:size-len(body)-len(`""]}`)]
	body = append(body, room[:bytes.LastIndex(room, []byte("},"))+2]...)
	return fmt.Appendf(body, `"%*s"]}`, size-len(body)-len(`""]}`), "")
}

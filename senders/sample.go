package senders

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	mathrand "math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bridge/bridge/crypto"
)

// sampleMerchant stands in when the source takes any merchant.
const sampleMerchant = "1001"

// Sample returns a body that the source accepts once it is signed, with a fresh
// id. It is the description's sample or, failing that, the fields that it reads.
func (s *Source) Sample() []byte {
	id, now := rand.Text(), time.Now()
	if s.program.Sample.Body == "" {
		return s.inventBody(id, now)
	}
	return []byte(s.fill(strings.TrimSpace(s.program.Sample.Body), id, now))
}

var testOnly = regexp.MustCompile(`<test ([^>]*)>`)

// fill replaces the <names> in a sample.
func (s *Source) fill(text, id string, at time.Time) string {
	merchant := cmp.Or(s.config.Merchant, sampleMerchant)
	asJSON, _ := json.Marshal(merchant)
	if s.Live() {
		text = testOnly.ReplaceAllString(text, "")
	}
	text = testOnly.ReplaceAllString(text, "$1")
	return strings.NewReplacer(
		"<id>", id,
		"<number>", strconv.FormatInt(1<<60+mathrand.Int64N(1<<60), 10),
		"<unix>", strconv.FormatInt(at.Unix(), 10),
		"<time>", at.UTC().Format(time.RFC3339),
		`"<merchant>"`, string(asJSON),
		"<merchant>", merchant,
		"<environment>", s.environment,
	).Replace(text)
}

type placedValue struct {
	at    piece
	value string
}

// scopeValues returns what a request must state to be for this source.
func (s *Source) scopeValues() []placedValue {
	var values []placedValue
	if at := s.program.merchant.placeholders(); len(at) > 0 {
		values = append(values, placedValue{at[0], cmp.Or(s.config.Merchant, sampleMerchant)})
	}
	if at := s.program.environment.placeholders(); len(at) > 0 {
		values = append(values, placedValue{at[0], s.environment})
	}
	return values
}

func (s *Source) inventBody(id string, now time.Time) []byte {
	p := s.program
	if !p.json && !p.form {
		return []byte("test event " + id)
	}
	d := &draft{program: p}
	set := func(value string, pieces ...piece) {
		for _, at := range pieces {
			if at.origin == fromBodyField || at.origin == fromItemField {
				d.put(place{from: []piece{at}}, 0, value)
			}
		}
	}
	marker := piece{origin: fromBodyField, name: "test_event"}
	if p.Batch != "" {
		marker.origin = fromItemField
	}
	eventType := strings.ReplaceAll(slices.Concat(p.KnownTypes, []string{"test"})[0], "*", "test")
	set(id, marker)
	for _, scheme := range p.schemes {
		set(id, scheme.message.placeholders()...)
	}
	rules := p.identityFor(eventType)
	for _, resource := range rules.resources {
		set(id, resource.id.placeholders()...)
		set("test", resource.kind.placeholders()...)
	}
	set(id, rules.id.placeholders()...)
	set("1", rules.sequence.placeholders()...)
	set(eventType, p.eventType.placeholders()...)
	set(p.occurredAt.format(now), p.occurredAt.from...)
	for _, scope := range s.scopeValues() {
		set(scope.value, scope.at)
	}
	return d.Body
}

// GenerateSecret returns a random secret in the form that the sender issues.
func (d Description) GenerateSecret() string {
	d, _ = d.Resolve()
	key := make([]byte, 32)
	rand.Read(key)
	for _, signature := range d.Signature {
		switch {
		case lower(signature.Algorithm) == Basic:
			return "bridge:" + crypto.Hex.Encode(key)
		case lower(signature.SecretEncoding) == crypto.Base64:
			return crypto.SecretPrefix + crypto.Base64.Encode(key)
		}
	}
	return crypto.Hex.Encode(key)
}

// GenerateKey returns a new key pair of the kind that the sender signs with,
// for [Config.TestKey] and [Config.PublicKeys].
func (d Description) GenerateKey() (private, public string, err error) {
	p, err := compile(d)
	if err != nil {
		return "", "", err
	}
	algorithms := p.keyAlgorithms()
	if len(algorithms) == 0 {
		return "", "", errors.New("this sender signs with a shared secret, not a key pair")
	}
	return algorithms[0].GenerateKey()
}

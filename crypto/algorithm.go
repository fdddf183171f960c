// Package crypto checks and makes webhook signatures, and knows where keys
// come from: secrets and public keys as people paste them, and JWKS URLs.
package crypto

import (
	"crypto"
	_ "crypto/sha1" // Twilio and older senders sign with it.
	_ "crypto/sha256"
	_ "crypto/sha512"
	"hash"
	"maps"
	"slices"
)

// Algorithm names a way to sign, such as "hmac-sha256" or "ed25519".
type Algorithm string

// The algorithms that Standard Webhooks uses. [Algorithms] lists all.
const (
	HMACSHA256 Algorithm = "hmac-sha256"
	Ed25519    Algorithm = "ed25519"
)

type family uint8

const (
	familyHMAC family = iota + 1
	familyEd25519
	familyECDSA
	familyRSA
)

var algorithms = map[Algorithm]struct {
	family family
	hash   crypto.Hash
}{
	"hmac-sha1":    {familyHMAC, crypto.SHA1},
	HMACSHA256:     {familyHMAC, crypto.SHA256},
	"hmac-sha512":  {familyHMAC, crypto.SHA512},
	Ed25519:        {familyEd25519, 0},
	"ecdsa-sha256": {familyECDSA, crypto.SHA256},
	"ecdsa-sha384": {familyECDSA, crypto.SHA384},
	"ecdsa-sha512": {familyECDSA, crypto.SHA512},
	"rsa-sha256":   {familyRSA, crypto.SHA256},
	"rsa-sha512":   {familyRSA, crypto.SHA512},
}

// Algorithms lists every supported algorithm, sorted.
func Algorithms() []Algorithm { return slices.Sorted(maps.Keys(algorithms)) }

// UsesSecret reports whether both sides share a secret.
func (a Algorithm) UsesSecret() bool { return algorithms[a].family == familyHMAC }

// UsesPublicKey reports whether the receiver holds only a public key.
func (a Algorithm) UsesPublicKey() bool { return algorithms[a].family > familyHMAC }

// Message is the signed bytes in three pieces, so that a large body need not
// be copied to put a timestamp before it.
type Message struct{ Head, Body, Tail []byte }

func (m Message) appendSum(dst []byte, h hash.Hash) []byte {
	h.Write(m.Head)
	h.Write(m.Body)
	h.Write(m.Tail)
	return h.Sum(dst)
}

// input returns what a public-key algorithm signs: the digest or, for Ed25519,
// the whole message.
func (a Algorithm) input(m Message) []byte {
	if h := algorithms[a].hash; h != 0 {
		return m.appendSum(nil, h.New())
	}
	return slices.Concat(m.Head, m.Body, m.Tail)
}

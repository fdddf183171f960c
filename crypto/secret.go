package crypto

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"hash"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Encoding says how bytes are written as text.
type Encoding string

const (
	// Text is the bytes themselves.
	Text Encoding = "text"
	// Hex is written in lower case and read in either.
	Hex Encoding = "hex"
	// Base64 is written in the standard form, and read in the URL-safe and
	// unpadded forms too.
	Base64 Encoding = "base64"
)

// Encode writes data as text.
func (e Encoding) Encode(data []byte) string {
	switch e {
	case Hex:
		return hex.EncodeToString(data)
	case Base64:
		return base64.StdEncoding.EncodeToString(data)
	default:
		return string(data)
	}
}

// AppendDecode appends the bytes that text stands for to dst.
func (e Encoding) AppendDecode(dst []byte, text string) ([]byte, error) {
	switch e {
	case Hex:
		return hex.AppendDecode(dst, []byte(text))
	case Base64:
		alphabet := base64.RawStdEncoding
		if strings.ContainsAny(text, "-_") {
			alphabet = base64.RawURLEncoding
		}
		return alphabet.AppendDecode(dst, []byte(strings.TrimRight(text, "=")))
	default:
		return append(dst, text...), nil
	}
}

// SecretPrefix starts a Standard Webhooks secret.
const SecretPrefix = "whsec_"

// Trim removes what editors and shells add around a pasted secret or key: a
// byte order mark and white space.
func Trim(pasted string) string {
	return strings.TrimSpace(strings.TrimPrefix(pasted, "\uFEFF"))
}

// ParseSecret returns the key that a pasted secret stands for. A base64 secret
// may start with [SecretPrefix]. Without that prefix, a secret that is not in
// the given encoding is its own key, so any secret that is not empty works.
func ParseSecret(pasted string, encoding Encoding) ([]byte, error) {
	text := Trim(pasted)
	if text == "" {
		return nil, errors.New("the secret is empty")
	}
	encoded, prefixed := text, false
	if encoding == Base64 {
		encoded, prefixed = strings.CutPrefix(text, SecretPrefix)
	}
	if key, err := encoding.AppendDecode(nil, encoded); err == nil && len(key) > 0 {
		return key, nil
	}
	if prefixed {
		return nil, errors.New("what follows " + SecretPrefix + " is not base64; copy the whole secret again")
	}
	return []byte(text), nil
}

// MAC is an HMAC key. It is safe for concurrent use.
type MAC struct{ states sync.Pool }

type macState struct {
	hash hash.Hash
	sum  [sha512.Size]byte
}

// NewMAC prepares a key for an algorithm that [Algorithm.UsesSecret].
func NewMAC(algorithm Algorithm, key []byte) *MAC {
	newHash := algorithms[algorithm].hash.New
	return &MAC{sync.Pool{New: func() any { return &macState{hash: hmac.New(newHash, key)} }}}
}

// Sign returns the signature of message.
func (m *MAC) Sign(message Message) []byte {
	state := m.states.Get().(*macState)
	defer m.states.Put(state)
	state.hash.Reset()
	return message.appendSum(nil, state.hash)
}

// Verify reports, in constant time, whether any of signatures is that of
// message. It reads the message once, however many there are.
func (m *MAC) Verify(message Message, signatures [][]byte) bool {
	state := m.states.Get().(*macState)
	defer m.states.Put(state)
	state.hash.Reset()
	sum := message.appendSum(state.sum[:0], state.hash)
	found := 0
	for _, signature := range signatures {
		found |= subtle.ConstantTimeCompare(sum, signature)
	}
	return found == 1
}

// EqualTokens compares two tokens in a time that betrays neither their content
// nor how their lengths differ.
func EqualTokens(a, b []byte) bool {
	x, y := sha256.Sum256(a), sha256.Sum256(b)
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

// StandardSigner signs requests as Standard Webhooks v1.
type StandardSigner struct{ mac *MAC }

// NewStandardSigner takes a secret as [ParseSecret] does with [Base64].
func NewStandardSigner(secret string) (*StandardSigner, error) {
	key, err := ParseSecret(secret, Base64)
	if err != nil {
		return nil, err
	}
	return &StandardSigner{NewMAC(HMACSHA256, key)}, nil
}

// Sign returns the values of the webhook-timestamp and webhook-signature
// headers for a request whose webhook-id is id.
func (s *StandardSigner) Sign(id string, at time.Time, body []byte) (timestamp, signature string) {
	timestamp = strconv.FormatInt(at.Unix(), 10)
	sum := s.mac.Sign(Message{Head: []byte(id + "." + timestamp + "."), Body: body})
	return timestamp, "v1," + Base64.Encode(sum)
}

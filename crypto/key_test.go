package crypto_test

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/crypto"
)

var message = crypto.Message{Head: []byte("b"), Body: []byte("od"), Tail: []byte("y")}

func toPEM(t *testing.T, key any) string {
	der, err := x509.MarshalPKIXPublicKey(key)
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}

func verifies(t *testing.T, algorithm crypto.Algorithm, pasted string, signatures ...[]byte) bool {
	key, err := crypto.ParsePublicKey(pasted)
	require.NoError(t, err, pasted)
	return algorithm.Verify([]crypto.PublicKey{key}, message, signatures)
}

func TestPublicKeysAsPasted(t *testing.T) {
	t.Parallel()
	public, private, _ := ed25519.GenerateKey(nil)
	block, signature := toPEM(t, public), ed25519.Sign(private, []byte("body"))
	for _, pasted := range []string{
		block, "\ufeff" + strings.ReplaceAll(block, "\n", "\r\n"), strings.ReplaceAll(block, "\n", `\n`), strings.ReplaceAll(block, "\n", " "),
		strings.Split(block, "\n")[1], "whpk_" + base64.StdEncoding.EncodeToString(public) + "\n",
		base64.RawURLEncoding.EncodeToString(public), strings.ToUpper(hex.EncodeToString(public)),
	} {
		require.True(t, verifies(t, crypto.Ed25519, pasted, signature))
	}

	whsk, err := crypto.ParsePrivateKey("whsk_" + base64.StdEncoding.EncodeToString(private))
	require.NoError(t, err)
	ours, err := whsk.Sign(crypto.Ed25519, message)
	require.NoError(t, err)
	require.Equal(t, signature, ours)

	forged := slices.Repeat([][]byte{make([]byte, 64)}, crypto.MaxSignatures)
	require.True(t, verifies(t, crypto.Ed25519, block, append(forged[1:], signature)...))
	require.False(t, verifies(t, crypto.Ed25519, block, append(forged, signature)...), "work per request is bounded")
}

func TestUnsafePublicKeysAreRefused(t *testing.T) {
	t.Parallel()
	weak, err := rsa.GenerateKey(rand.Reader, 1024)
	require.NoError(t, err)
	private, _, err := crypto.Ed25519.GenerateKey()
	require.NoError(t, err)
	for pasted, problem := range map[string]string{
		"": "not a public key", "whpk_AAAA": "not a public key", private: "private key",
		strings.Repeat("00", 32): "not a usable", toPEM(t, &weak.PublicKey): "2048",
	} {
		_, err := crypto.ParsePublicKey(pasted)
		require.ErrorContains(t, err, problem)
	}
}

func TestECDSASignatureInEitherForm(t *testing.T) {
	t.Parallel()
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	digest, public := sha256.Sum256([]byte("body")), toPEM(t, &key.PublicKey)
	der, _ := ecdsa.SignASN1(rand.Reader, key, digest[:])
	r, s, _ := ecdsa.Sign(rand.Reader, key, digest[:])
	require.True(t, verifies(t, "ecdsa-sha256", public, der))
	require.True(t, verifies(t, "ecdsa-sha256", public, append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...)))
	require.False(t, verifies(t, "ecdsa-sha256", public, make([]byte, 64)))
	require.False(t, verifies(t, "rsa-sha256", public, der))
}

func TestSecretsAsPasted(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		pasted   string
		encoding crypto.Encoding
		key      string
	}{
		{"\ufeffa b\r\n", crypto.Text, "a b"},
		{"whsec_a2V5", crypto.Text, "whsec_a2V5"},
		{"whsec_a2V5\n", crypto.Base64, "key"},
		{"a2V5cw", crypto.Base64, "keys"},
		{"not base64!", crypto.Base64, "not base64!"},
		{"6B6579", crypto.Hex, "key"},
		{" \n", crypto.Text, ""},
		{"whsec_", crypto.Base64, ""},
	} {
		key, err := crypto.ParseSecret(test.pasted, test.encoding)
		require.Equal(t, test.key == "", err != nil)
		require.Equal(t, test.key, string(key))
	}
}

func TestMACNeedsTheWholeSignature(t *testing.T) {
	t.Parallel()
	mac := crypto.NewMAC(crypto.HMACSHA256, []byte("key"))
	signature := mac.Sign(crypto.Message{Body: []byte("body")})
	require.True(t, mac.Verify(message, [][]byte{nil, signature}))
	require.False(t, mac.Verify(message, [][]byte{nil, signature[:31]}))
	require.False(t, mac.Verify(message, nil))
}

package crypto_test

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/crypto"
)

// newJWK returns a key's JWK, and a check that only this key passes.
func newJWK(use string) (string, func([]crypto.PublicKey) bool) {
	public, private, _ := ed25519.GenerateKey(nil)
	signatures := [][]byte{ed25519.Sign(private, []byte("body"))}
	return fmt.Sprintf(`{"kty":"OKP","crv":"Ed25519","use":%q,"x":%q}`, use, base64.RawURLEncoding.EncodeToString(public)),
		func(keys []crypto.PublicKey) bool { return crypto.Ed25519.Verify(keys, message, signatures) }
}

func jwks(keys ...string) string { return `{"keys":[` + strings.Join(keys, ",") + `]}` }

func serveKeys(t *testing.T, gap time.Duration, handler http.HandlerFunc) *crypto.KeySet {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	set, err := crypto.NewKeySet(server.URL, gap, crypto.Ed25519)
	require.NoError(t, err)
	return set
}

func TestKeySetKeepsOnlySigningKeysAndSurvivesBadAnswers(t *testing.T) {
	t.Parallel()
	first, byFirst := newJWK("sig")
	second, bySecond := newJWK("sig")
	encryption, byEncryption := newJWK("enc")
	answers := make(chan string, 1)
	set := serveKeys(t, 0, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, <-answers) })

	answers <- jwks(`{"kty":"new"}`, `{"kty":"oct","k":"AAAA"}`, first, encryption, second)
	require.NoError(t, set.Refresh(t.Context()))
	short := `{"kty":"OKP","crv":"Ed25519","x":"AAAA"}`
	for _, bad := range []string{"", "<html>", "{}", jwks(), jwks(encryption), jwks(short), jwks(first) + strings.Repeat(" ", 1<<20)} {
		answers <- bad
		require.Error(t, set.Refresh(t.Context()))
	}
	require.True(t, byFirst(set.Keys()) && bySecond(set.Keys()))
	require.False(t, byEncryption(set.Keys()))
	require.EqualValues(t, 7, set.Status().Failures)
	require.Equal(t, 2, set.Status().Keys)
}

func TestFetchThatBeganEarlierProvesNothing(t *testing.T) {
	t.Parallel()
	old, _ := newJWK("sig")
	rotated, byRotated := newJWK("sig")
	began, answers := make(chan bool, 2), make(chan string, 2)
	set := serveKeys(t, 0, func(w http.ResponseWriter, _ *http.Request) {
		began <- true
		_, _ = io.WriteString(w, <-answers)
	})
	go func() { _ = set.Refresh(t.Context()) }()
	<-began

	arrive := sync.OnceFunc(func() { answers <- jwks(old); answers <- jwks(rotated) })
	valid, err := set.Verify(t.Context(), func(keys []crypto.PublicKey) bool {
		arrive()
		return byRotated(keys)
	})
	require.NoError(t, err)
	require.True(t, valid)
}

func TestForgeriesShareSpacedFetches(t *testing.T) {
	t.Parallel()
	const gap = 100 * time.Millisecond
	key, _ := newJWK("sig")
	var fetches atomic.Int64
	set := serveKeys(t, gap, func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		_, _ = io.WriteString(w, jwks(key))
	})
	start := time.Now()
	var forgers sync.WaitGroup
	for range 50 {
		forgers.Go(func() {
			for range 3 {
				valid, err := set.Verify(t.Context(), func([]crypto.PublicKey) bool { return false })
				assert.NoError(t, err)
				assert.False(t, valid)
			}
		})
	}
	forgers.Wait()
	require.GreaterOrEqual(t, fetches.Load(), int64(3))
	require.LessOrEqual(t, fetches.Load(), min(100, 1+int64(time.Since(start)/gap)))
}

func TestSilentKeyServerTimesOut(t *testing.T) {
	t.Parallel()
	set := serveKeys(t, 0, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	require.ErrorIs(t, set.Refresh(t.Context()), context.DeadlineExceeded)
}

func TestKeyURLsMustBeSafe(t *testing.T) {
	t.Parallel()
	for url, safe := range map[string]bool{
		"https://keys.example.com/jwks": true, "http://127.0.0.1:1/": true, "http://[::1]:1/": true, "http://localhost/": true,
		"http://keys.example.com/": false, "http://localhost.example.com/": false, "file:///keys": false, "https://": false, "keys": false,
	} {
		_, err := crypto.NewKeySet(url, 0, crypto.Ed25519)
		require.Equal(t, safe, err == nil, url)
	}
}

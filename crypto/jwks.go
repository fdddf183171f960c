package crypto

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	fetchTimeout = 3 * time.Second
	maxJWKSBytes = 1 << 20
	maxJWKSKeys  = 32
	maxRedirects = 5
)

// checkKeyURL refuses a URL from which keys could be swapped in transit.
func checkKeyURL(u *url.URL) error {
	address, _ := netip.ParseAddr(u.Hostname())
	loopback := address.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
	if u.Scheme == "https" && u.Host != "" || u.Scheme == "http" && loopback {
		return nil
	}
	return errors.New("a key URL must be https://, or http:// on loopback")
}

var keyClient = &http.Client{
	Timeout: fetchTimeout,
	CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects {
			return errors.New("too many redirects")
		}
		if next.URL.Scheme != "https" && via[len(via)-1].URL.Scheme == "https" {
			return errors.New("redirected from HTTPS to plain HTTP")
		}
		return checkKeyURL(next.URL)
	},
}

func download(address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	// A cached copy would not show that a key is unknown to the sender now.
	request.Header.Set("Cache-Control", "no-cache")
	response, err := keyClient.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // The wrapper repeats the URL, which may hold a token.
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the key server answered %d", response.StatusCode)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxJWKSBytes))
}

// parseJWKS returns the signing keys that fit one of the wanted algorithms. A
// key that cannot be read is passed over, so that it does not hide the others.
func parseJWKS(document []byte, wanted []Algorithm) ([]PublicKey, error) {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(document, &set) != nil {
		return nil, errors.New("the answer is not a JSON Web Key Set")
	}
	var keys []PublicKey
	for _, entry := range set.Keys {
		var jwk jose.JSONWebKey
		if jwk.UnmarshalJSON(entry) != nil || jwk.Use != "" && jwk.Use != "sig" {
			continue
		}
		if key, err := newPublicKey(jwk.Key); err == nil && slices.ContainsFunc(wanted, key.Fits) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 || len(keys) > maxJWKSKeys {
		return nil, fmt.Errorf("the key set has %d signing keys for %v; expected 1 to %d", len(keys), wanted, maxJWKSKeys)
	}
	return keys, nil
}

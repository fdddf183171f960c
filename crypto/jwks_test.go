package crypto

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRedirectsNeverLeaveHTTPS(t *testing.T) {
	t.Parallel()
	redirect := func(from, to string) error {
		return keyClient.CheckRedirect(httptest.NewRequest(http.MethodGet, to, nil), []*http.Request{httptest.NewRequest(http.MethodGet, from, nil)})
	}
	require.NoError(t, redirect("https://a.example.com", "https://b.example.com"))
	require.Error(t, redirect("https://a.example.com", "http://b.example.com"))
	require.Error(t, redirect("https://a.example.com", "http://127.0.0.1"))
	require.Error(t, redirect("http://127.0.0.1", "http://b.example.com"))
}

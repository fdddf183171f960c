package console_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryPathNeedsTheToken(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	paths := []string{"/static/console.css", "/events/5/body", "/quarantine/1/body", "/nope", "/signin", "/signin?token=wrong"}
	for _, path := range storyPages {
		paths = append(paths, path)
	}
	name := s.request(http.MethodGet, "/signin?token="+s.token, "").cookies[0].Name
	for _, header := range [][]string{nil, {"Authorization", "Bearer "}, {"Authorization", "Bearer " + s.token[1:]}, {"Cookie", name + "=9999999999.00"}} {
		for _, path := range paths {
			a := s.request(http.MethodGet, path, "", header...)
			require.Equal(t, http.StatusUnauthorized, a.status, path)
			require.NotContains(t, a.body, "ledger</a>")
			require.Empty(t, a.cookies)
		}
		require.Equal(t, http.StatusUnauthorized, s.request(http.MethodPost, "/consumers/ledger/pause", "", header...).status)
	}
	require.False(t, s.status("ledger").Paused)
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		require.Equal(t, http.StatusOK, s.request(http.MethodGet, path, "").status, path)
	}
}

func TestSignInGivesASessionThatOtherSitesCannotUse(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	signIn := s.request(http.MethodGet, "/signin?token="+s.token, "")
	require.Equal(t, "/", signIn.header.Get("Location"))
	cookie := signIn.cookies[0]
	require.True(t, cookie.HttpOnly)
	require.Equal(t, http.SameSiteLaxMode, cookie.SameSite)
	require.NotContains(t, cookie.Value+s.log(), s.token)
	require.True(t, s.request(http.MethodGet, "/signin?token="+s.token, "", "X-Forwarded-Proto", "https").cookies[0].Secure)

	session := cookie.Name + "=" + cookie.Value
	page := s.request(http.MethodGet, "/", "", "Cookie", session)
	require.Equal(t, http.StatusOK, page.status)
	require.Contains(t, page.header.Get("Content-Security-Policy"), "default-src 'none'")
	require.Equal(t, http.StatusUnauthorized, newSite(t).request(http.MethodGet, "/", "", "Cookie", session).status, "another bridge")

	const pause = "/consumers/ledger/pause"
	for _, from := range [][2]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://other.example"}} {
		require.Equal(t, http.StatusForbidden, s.request(http.MethodPost, pause, "", "Cookie", session, from[0], from[1]).status, from)
	}
	s.request(http.MethodGet, pause, "", "Cookie", session)
	require.False(t, s.status("ledger").Paused)
	s.request(http.MethodPost, pause, "", "Cookie", session, "Origin", s.base)
	require.True(t, s.status("ledger").Paused)

	for back, want := range map[string]string{
		"/events?q=a+b": "/events?q=a+b", "//other.example": "/", "https://other.example/x": "/x",
		`/\other.example`: "/%5Cother.example", "/%2Fother.example": "/", "/\t/other.example": "/",
	} {
		a := s.request(http.MethodPost, "/signin", url.Values{"token": {s.token}, "back": {back}}.Encode())
		require.Equal(t, want, a.header.Get("Location"), back)
	}
}

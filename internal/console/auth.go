package console

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const sessionLife = 7 * 24 * time.Hour

// SignInLink returns the URL that signs a browser in to the console at base.
func SignInLink(base, token string) string {
	return strings.TrimSuffix(base, "/") + "/signin?token=" + url.QueryEscape(token)
}

// mac signs text with the token, so that a new token ends every session.
func (c *Console) mac(text string) string {
	mac := hmac.New(sha256.New, []byte(c.opts.Token))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

// isToken compares digests, so its time tells nothing, not even the length.
func (c *Console) isToken(given string) bool {
	return given != "" && hmac.Equal([]byte(c.mac(given)), []byte(c.mac(c.opts.Token)))
}

// session returns a cookie value that holds until the given Unix time.
func (c *Console) session(expiry int64) string {
	text := strconv.FormatInt(expiry, 10)
	return text + "." + c.mac("session until "+text)
}

// cookieName differs between bridges, as all ports of a host share its cookies.
func (c *Console) cookieName(purpose string) string {
	return "bridge_" + purpose + "_" + c.mac("cookie name")[:6]
}

// setCookie sets a cookie, or deletes it if life is negative.
func (c *Console) setCookie(w http.ResponseWriter, r *http.Request, purpose, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: c.cookieName(purpose), Value: value, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true,
		// Strict would break links from an alert or a chat, and a GET changes nothing.
		SameSite: http.SameSiteLaxMode,
		Secure:   r.Header.Get("X-Forwarded-Proto") == "https",
	})
}

func (c *Console) signedIn(r *http.Request) bool {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") && c.isToken(token) {
		return true
	}
	cookie, err := r.Cookie(c.cookieName("session"))
	if err != nil {
		return false
	}
	text, _, _ := strings.Cut(cookie.Value, ".")
	expiry, _ := strconv.ParseInt(text, 10, 64)
	return hmac.Equal([]byte(cookie.Value), []byte(c.session(expiry))) && time.Now().Unix() < expiry
}

// guard lets only operators through.
func (c *Console) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case c.signedIn(r):
			next.ServeHTTP(w, r)
		case r.Method == http.MethodGet:
			c.askForToken(w, signInForm{Back: r.URL.RequestURI()})
		default:
			c.askForToken(w, signInForm{Back: "/"})
		}
	})
}

type signInForm struct {
	Back  string
	Wrong bool
}

func (c *Console) askForToken(w http.ResponseWriter, form signInForm) {
	w.Header().Set("WWW-Authenticate", `Bearer realm="bridge"`)
	c.write(w, http.StatusUnauthorized, "signin", form)
}

// signIn trades the token for a session, and redirects so that the token
// leaves the address bar.
func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	token, back := strings.TrimSpace(r.FormValue("token")), backPath(r, "/")
	if !c.isToken(token) {
		if token != "" {
			c.opts.Log.Warn().Str("remote", r.RemoteAddr).Msg("console sign-in with a wrong token")
		}
		c.askForToken(w, signInForm{Back: back, Wrong: token != ""})
		return
	}
	c.opts.Log.Info().Str("remote", r.RemoteAddr).Msg("console sign-in")
	c.setCookie(w, r, "session", c.session(time.Now().Add(sessionLife).Unix()), sessionLife)
	http.Redirect(w, r, back, http.StatusSeeOther)
}

func (c *Console) signOut(w http.ResponseWriter, r *http.Request) {
	c.setCookie(w, r, "session", "", -time.Second)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

// backPath returns the page that a form wants to return to, if it is one of ours.
func backPath(r *http.Request, fallback string) string {
	back, err := url.Parse(r.FormValue("back"))
	if err != nil || !strings.HasPrefix(back.Path, "/") || strings.HasPrefix(back.Path, "//") {
		return fallback
	}
	return (&url.URL{Path: back.Path, RawQuery: back.RawQuery}).RequestURI()
}

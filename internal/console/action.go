package console

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// action is something that an operator does, ready to be done.
type action struct {
	// name and subject are for the log.
	name, subject string
	// question, if set, is asked first.
	question *question
	// back is the page to return to, unless the form names another.
	back string
	// do returns what to tell the operator.
	do func(context.Context) (notice string, err error)
}

// preparer checks a request and returns its action. It changes nothing.
type preparer func(*http.Request) (action, error)

// question is the page that asks before an action.
type question struct {
	Title, Consequence, Button string
	Danger                     bool
	// Fields are posted again with the answer.
	Fields url.Values
	Back   string
}

// act asks an action's question, and once it is answered does it and logs it.
func (c *Console) act(prepare preparer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := r.ParseForm(); err != nil {
			c.fail(w, r, mistake{err})
			return
		}
		a, err := prepare(r)
		if err != nil {
			c.fail(w, r, err)
			return
		}
		back := backPath(r, a.back)
		if q := a.question; q != nil && r.PostForm.Get("confirmed") != "yes" {
			q.Back = back
			c.render(w, r, func(*request) (view, error) { return view{template: "question", Title: q.Title, Data: q}, nil })
			return
		}
		notice, err := a.do(r.Context())
		c.opts.Log.Warn().Str("action", a.name).Str("subject", a.subject).Str("remote", r.RemoteAddr).
			Str("outcome", notice).Err(err).Msg("console action")
		if err != nil {
			c.fail(w, r, err)
			return
		}
		c.setCookie(w, r, "notice", url.QueryEscape(notice), time.Minute)
		http.Redirect(w, r, back, http.StatusSeeOther)
	})
}

// done returns the notice unless the action failed.
func done(notice string, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return notice, nil
}

// takeNotice returns what the last action had to say, once.
func (c *Console) takeNotice(w http.ResponseWriter, r *http.Request) string {
	cookie, err := r.Cookie(c.cookieName("notice"))
	if err != nil {
		return ""
	}
	c.setCookie(w, r, "notice", "", -time.Second)
	notice, _ := url.QueryUnescape(cookie.Value)
	return notice
}

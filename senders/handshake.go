package senders

import (
	"net/http"
	"regexp"
	"slices"

	"github.com/bridge/bridge/crypto"
)

const (
	plainText = "text/plain; charset=utf-8"
	// maxUnsigned bounds the body that is parsed for an unsigned handshake.
	maxUnsigned = 1 << 10
)

// handshake is a compiled [Handshake].
type handshake struct {
	method       string
	when         []condition
	unsigned     bool
	token, reply template
}

// condition holds if its subject matches whole.
type condition struct {
	subject    template
	expression *regexp.Regexp
	pattern    string
}

func (r *reading) holds(c condition) bool { return c.expression.MatchString(r.text(c.subject)) }

// unmet returns the first condition that does not hold, or nil.
func (r *reading) unmet(conditions []condition) *condition {
	for i, c := range conditions {
		if !r.holds(c) {
			return &conditions[i]
		}
	}
	return nil
}

func (r *reading) findHandshake() *handshake {
	for i, h := range r.handshakes {
		if h.method == r.request.Method && r.unmet(h.when) == nil {
			return &r.handshakes[i]
		}
	}
	return nil
}

func (d *decision) answer(s *Source, h *handshake) {
	d.concern(s)
	d.verdict.Reply = &Reply{Status: http.StatusOK, ContentType: plainText, Body: []byte(d.text(h.reply))}
}

// answerGet answers a handshake that carries a source's verify token.
func (d *decision) answerGet() failure {
	h := d.findHandshake()
	if h == nil {
		return refuse(MethodNotAllowed, "webhooks are sent with POST")
	}
	token := []byte(d.text(h.token))
	i := slices.IndexFunc(d.sources, func(s *Source) bool {
		return s.config.VerifyToken != "" && crypto.EqualTokens([]byte(s.config.VerifyToken), token)
	})
	if i < 0 {
		return refuse(InvalidSignature, "%s is not the source's verify_token", h.token)
	}
	d.answer(d.sources[i], h)
	return failure{}
}

// answerPost answers a verified request that is a handshake.
func (d *decision) answerPost() bool {
	h := d.findHandshake()
	if h != nil {
		d.answer(d.signer, h)
	}
	return h != nil
}

// answerUnsigned answers a handshake that the sender does not sign.
func (d *decision) answerUnsigned() bool {
	if len(d.request.Body) > maxUnsigned {
		return false
	}
	h := d.findHandshake()
	if h == nil || !h.unsigned {
		return false
	}
	d.answer(d.sources[0], h)
	return true
}

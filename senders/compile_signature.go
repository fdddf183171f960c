package senders

import (
	"cmp"

	"github.com/bridge/bridge/crypto"
)

func (c *compiler) compileSignatures() {
	c.check(len(c.Signature) > 0, "signature", "a sender needs a signature, or anyone could post events; "+
		"for one that signs nothing use algorithm token or basic")
	timed := false
	for i, signature := range c.Signature {
		s := c.scheme(indexed("signature", i, len(c.Signature)), signature)
		c.schemes = append(c.schemes, s)
		timed = timed || s.timed
	}
	c.check(timed || c.timestamp.from == nil, "timestamp",
		"no signature covers the timestamp, so checking it proves nothing; put {timestamp} in signs")
	c.check(c.JWKSURL == "" || len(c.keyAlgorithms()) > 0, "jwks_url", "no signature uses a public key")
}

func (c *compiler) scheme(key string, d Signature) *scheme {
	d.Algorithm, d.Encoding, d.SecretEncoding = lower(d.Algorithm), lower(d.Encoding), lower(d.SecretEncoding)
	oneOf(c, key+".algorithm", d.Algorithm, append(crypto.Algorithms(), Token, Basic)...)
	if d.Algorithm == Basic {
		d = override(Signature{Place: Place{From: Template{"{header.Authorization}"}, Prefix: new("Basic ")}, Encoding: crypto.Base64}, d)
	}
	c.check(len(d.From) > 0, key, `say with from where the signature is, such as "{header.X-Signature}"`)
	s := &scheme{
		place: c.place(key, d.Place), algorithm: d.Algorithm, encoding: cmp.Or(d.Encoding, crypto.Text),
		secretEncoding: cmp.Or(d.SecretEncoding, crypto.Text),
		message:        c.template(key+".signs", d.Signs), bodyHash: c.value(key+".body_sha256", d.BodySHA256),
	}
	oneOf(c, key+".secret_encoding", s.secretEncoding, crypto.Text, crypto.Hex, crypto.Base64)
	if !s.signs() {
		oneOf(c, key+".encoding", s.encoding, crypto.Text, crypto.Hex, crypto.Base64)
		c.check(s.message == nil, key+".signs", "%s signs nothing; remove signs", d.Algorithm)
		return s
	}
	oneOf(c, key+".encoding", d.Encoding, crypto.Hex, crypto.Base64)
	c.check(s.message != nil, key, `say with signs which bytes are signed, such as "{timestamp}.{body}"`)
	c.check(!s.message.uses(sentAt) || c.timestamp.from != nil, key+".signs", "{timestamp} needs a timestamp section that says where it is")
	c.check(!s.message.uses(sortedForm) || c.form, key+".signs", "{form} needs form in format")
	for _, pieces := range s.message {
		c.check(anyFrom(pieces, wholeBody, bodyHash, sortedForm, itemHash, fromBodyField, fromItemField), key+".signs",
			"nothing of the body is signed, so one captured signature would fit any event; add {body}")
		c.signsFields = c.signsFields || !anyFrom(pieces, wholeBody, bodyHash, sortedForm)
	}
	for _, p := range s.bodyHash.placeholders() {
		c.check(s.covers(p), key+".body_sha256", "%s is not signed", p.written)
	}
	c.signsItems = c.signsItems || s.message.uses(fromItemField, itemHash) || anyFrom(s.from, fromItemField)
	s.timed = c.timestamp.from != nil && (s.message.uses(sentAt) || s.covers(c.timestamp.from[0]))
	return s
}

// keyAlgorithms returns the algorithms that need a public key.
func (p *program) keyAlgorithms() []crypto.Algorithm {
	var algorithms []crypto.Algorithm
	for _, s := range p.schemes {
		if s.algorithm.UsesPublicKey() {
			algorithms = append(algorithms, s.algorithm)
		}
	}
	return algorithms
}

func (p *program) takesSecret() bool { return len(p.keyAlgorithms()) < len(p.schemes) }

package senders

import (
	"cmp"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/bridge/bridge/crypto"
)

// guess is a source and a request with one mistake undone, and what to say if
// the signature then holds.
type guess struct {
	source  *Source
	request Request
	Diagnosis
}

// guesses returns the usual mistakes, the likeliest first. Those that copy the
// body are made one at a time.
func (s *Source) guesses(request Request, others []*Source) iter.Seq[guess] {
	return func(yield func(guess) bool) {
		for _, g := range slices.Concat(s.guessSecrets(), s.guessSources(others), s.guessSchemes(request), s.guessURLs(request)) {
			if g.request = request; !yield(g) {
				return
			}
		}
		for _, rewrite := range rewrites {
			changed := request
			changed.Body = rewrite.undo(request.Body)
			if changed.Body != nil && !slices.Equal(changed.Body, request.Body) && !yield(guess{s, changed, rewrite.Diagnosis}) {
				return
			}
		}
	}
}

// vary returns a guess in which each verifier is changed. Its scheme is a copy.
func (s *Source) vary(cause Cause, problem, fix string, change func(*verifier)) guess {
	varied := *s
	varied.verifiers = slices.Clone(s.verifiers)
	for i := range varied.verifiers {
		v := &varied.verifiers[i]
		v.scheme = new(*v.scheme)
		change(v)
		*v = newVerifier(v.scheme, v.secrets)
	}
	return guess{source: &varied, Diagnosis: Diagnosis{Cause: cause, Problem: problem, Fix: fix}}
}

// rekey gives the verifiers that have secrets those that key makes of pasted ones.
func rekey(pasted []string, key func(secret string, v *verifier) ([]byte, error)) func(*verifier) {
	return func(v *verifier) {
		if v.algorithm.UsesPublicKey() {
			return
		}
		v.secrets = nil
		for _, secret := range pasted {
			if k, err := key(crypto.Trim(secret), v); err == nil {
				v.secrets = append(v.secrets, k)
			}
		}
	}
}

// pin makes verifiers sign fixed text in place of a placeholder.
func pin(from origin, text string) func(*verifier) {
	return func(v *verifier) {
		v.message = slices.Clone(v.message)
		for i, pieces := range v.message {
			if at := slices.IndexFunc(pieces, func(p piece) bool { return p.origin == from }); at >= 0 {
				v.message[i] = slices.Replace(slices.Clone(pieces), at, at+1, piece{name: text})
			}
		}
	}
}

func (s *Source) guessSecrets() []guess {
	if len(s.config.Secrets) == 0 {
		return nil
	}
	var guesses []guess
	add := func(cause Cause, problem, fix string, key func(string, *verifier) ([]byte, error)) {
		guesses = append(guesses, s.vary(cause, problem, fix, rekey(s.config.Secrets, key)))
	}
	const fix = "correct the signer, or extend the sender with signature: {secret_encoding: %s}"
	add(CauseSecretEncoding, "the signer used the secret as text, and did not decode it", fmt.Sprintf(fix, crypto.Text),
		func(secret string, _ *verifier) ([]byte, error) { return []byte(secret), nil })
	add(CauseSecretEncoding, "the signer used the secret as text, without its prefix", "correct the signer",
		func(secret string, _ *verifier) ([]byte, error) {
			return []byte(strings.TrimPrefix(secret, crypto.SecretPrefix)), nil
		})
	for _, encoding := range []crypto.Encoding{crypto.Base64, crypto.Hex} {
		add(CauseSecretEncoding,
			fmt.Sprintf("the signer decoded the secret from %s, and this source uses it as %s", encoding, s.verifiers[0].secretEncoding),
			fmt.Sprintf(fix, encoding),
			func(secret string, _ *verifier) ([]byte, error) { return crypto.ParseSecret(secret, encoding) })
	}
	for _, newline := range []string{"\n", "\r\n"} {
		add(CauseTrailingNewline, "the signer's copy of the secret has a trailing newline", "enter the secret at the sender again, without it",
			func(secret string, _ *verifier) ([]byte, error) { return []byte(secret + newline), nil })
	}
	return guesses
}

func (s *Source) guessSources(others []*Source) []guess {
	var guesses []guess
	for _, other := range others {
		if other.Name() == s.Name() {
			continue
		}
		g := s.vary(CauseOtherSource, fmt.Sprintf("the request is signed with the secret or key of another source, %q", other.Name()),
			"send it to that source's path, or give each source its own secret",
			rekey(other.config.Secrets, func(secret string, v *verifier) ([]byte, error) { return crypto.ParseSecret(secret, v.secretEncoding) }))
		g.source.publicKeys, g.source.jwks = other.publicKeys, other.jwks
		// The other source's key under this sender's scheme, then under its own.
		guesses = append(guesses, g, guess{source: other, Diagnosis: g.Diagnosis})
	}
	return guesses
}

func (s *Source) guessSchemes(request Request) []guess {
	first := s.verifiers[0]
	if !first.signs() {
		return nil
	}
	const fix = "correct the signer, or extend the sender with signature: {%s: %s}"
	encoding := crypto.Hex
	if first.encoding == crypto.Hex {
		encoding = crypto.Base64
	}
	guesses := []guess{
		s.vary(CauseSignatureEncoding, fmt.Sprintf("the signature is written in %s, and this sender's is %s", encoding, first.encoding),
			fmt.Sprintf(fix, "encoding", encoding), func(v *verifier) { v.encoding = encoding }),
		s.vary(CauseScheme, fmt.Sprintf("the signature lacks the prefix %q", first.prefix),
			fmt.Sprintf(fix, "prefix", `""`), func(v *verifier) { v.prefix = "" }),
		s.vary(CauseScheme, "the signature covers the body alone, and this sender's covers more",
			"correct the signer, or describe the sender with signs: \"{body}\"", func(v *verifier) { v.message = template{{{origin: wholeBody}}} }),
	}
	for _, algorithm := range crypto.Algorithms() {
		if algorithm.UsesSecret() && first.algorithm.UsesSecret() && algorithm != first.algorithm {
			guesses = append(guesses, s.vary(CauseScheme, fmt.Sprintf("the signature is %s, and this sender's is %s", algorithm, first.algorithm),
				fmt.Sprintf(fix, "algorithm", algorithm), func(v *verifier) {
					if v.algorithm.UsesSecret() {
						v.algorithm = algorithm
					}
				}))
		}
	}
	return append(guesses, s.guessSignedTimes(request)...)
}

// guessSignedTimes tries a signer that sends its time in one unit and signs it
// in the other.
func (s *Source) guessSignedTimes(request Request) []guess {
	r := s.program.begin(request)
	defer r.end()
	sent, err := strconv.ParseInt(r.first(r.timestamp.place), 10, 64)
	if err != nil {
		return nil
	}
	signedAs := func(number int64, problem string) guess {
		return s.vary(CauseTimestampUnit, problem, "sign the timestamp exactly as it is sent", pin(sentAt, strconv.FormatInt(number, 10)))
	}
	return []guess{
		signedAs(sent/1000, "the timestamp is sent in milliseconds but signed in seconds"),
		signedAs(sent*1000, "the timestamp is sent in seconds but signed in milliseconds"),
	}
}

func (s *Source) guessURLs(request Request) []guess {
	configured, err := url.Parse(s.urls[0])
	if err != nil || configured.Host == "" {
		return nil
	}
	// Headers that the checks never trust are good enough for a guess.
	header := func(name string) string { return strings.Join(request.Header.Values(name), "") }
	toggleWWW, hadWWW := strings.CutPrefix(configured.Host, "www.")
	if !hadWWW {
		toggleWWW = "www." + configured.Host
	}
	hosts := []string{configured.Host, toggleWWW, cmp.Or(header("X-Forwarded-Host"), configured.Host), cmp.Or(header("Host"), configured.Host)}
	var addresses []string
	for _, host := range hosts {
		for _, path := range []string{configured.EscapedPath(), cmp.Or(request.Path, configured.EscapedPath())} {
			rest := host + strings.TrimSuffix(path, "/")
			addresses = append(addresses, "https://"+rest, "https://"+rest+"/", "http://"+rest, "http://"+rest+"/")
		}
	}
	slices.Sort(addresses)
	var guesses []guess
	for _, address := range slices.Compact(addresses) {
		g := s.vary(CauseURL, fmt.Sprintf("the sender signed a different URL, %.300q", address), "set public_url to it", func(*verifier) {})
		g.source.urls = []string{address}
		guesses = append(guesses, g)
	}
	withoutQuery := s.vary(CauseURL, "the sender signed the URL without the request's query", "find the proxy that adds the query", pin(publicURL, s.urls[0]))
	return append(guesses, withoutQuery)
}

package conf

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bridge/bridge/internal/textfile"
	"github.com/bridge/bridge/senders"
)

const (
	// LargestBody is the most that max_body may be. It leaves room for our
	// headers in the largest record that NATS stores.
	LargestBody = 31 << 20
	// maxSecretFile is far above any secret or key.
	maxSecretFile = 64 << 10
)

// Source is one merchant of one sender in one environment.
type Source struct {
	// Sender is the name of a preset or of one of your senders, or a description in place.
	Sender Sender `yaml:"sender"`
	// Path is the URL path that the sender posts to, or several during a move.
	Path List `yaml:"path"`
	// Secrets are shared secrets: several during a rotation.
	Secrets List `yaml:"secrets"`
	// SecretFiles are files that each hold one secret.
	SecretFiles List `yaml:"secret_files"`
	// PublicKeys are the sender's public keys.
	PublicKeys List `yaml:"public_keys"`
	// PublicKeyFiles are files that each hold one public key.
	PublicKeyFiles List `yaml:"public_key_files"`
	// JWKSURL is where the sender publishes its keys.
	JWKSURL string `yaml:"jwks_url"`
	// JWKSRefresh is how often the keys are fetched again. The default is 1m.
	JWKSRefresh Duration `yaml:"jwks_refresh"`
	// VerifyToken is the token that the sender's GET handshake must carry, as Meta's does.
	VerifyToken string `yaml:"verify_token"`
	// TestKeyFile holds a private key for `bridge send`, which the source then trusts.
	TestKeyFile string `yaml:"test_key_file"`
	// Merchant is your account's id at the sender.
	Merchant string `yaml:"merchant"`
	// Environment is the only one that the source accepts. The default is PRODUCTION, also written live; the other is test.
	Environment string `yaml:"environment"`
	// Tolerance is how far a signed time may be from our clock.
	Tolerance Duration `yaml:"tolerance"`
	// MaxBody is the largest body, after decompression.
	MaxBody Size `yaml:"max_body"`
	// PublicURL is the URL as the sender has it, for senders that sign it.
	PublicURL string `yaml:"public_url"`
	// OnConflict is what a known identity with another body gets: record, reject or ignore.
	OnConflict Word `yaml:"on_conflict"`
	// OrderBy is sequence, to order only by the sender's numbers, or time, to use the time of the change in containers too. The default uses it elsewhere.
	OrderBy Word `yaml:"order_by"`

	config senders.Config
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// SourceNames returns the names of the sources in the order of the file.
func (c *Config) SourceNames() []string { return c.doc.inOrder("sources", maps.Keys(c.Sources)) }

// inOrder sorts the names in a section as the file has them.
func (d *document) inOrder(section string, names iter.Seq[string]) []string {
	position := func(name string) int {
		return slices.IndexFunc(d.entries, func(e entry) bool { return slices.Equal(e.key, []string{section, name}) })
	}
	return slices.SortedFunc(names, func(a, b string) int { return cmp.Or(position(a)-position(b), strings.Compare(a, b)) })
}

func (c *Config) checkSources() {
	if len(c.Sources) == 0 {
		c.doc.fail([]string{"sources"}, "needs at least one source; `bridge init SENDER` writes an example")
	}
	c.checkSenders()
	for _, name := range c.SourceNames() {
		if c.Sources[name] == nil {
			c.Sources[name] = &Source{}
		}
		c.checkSource(name, c.Sources[name])
	}
	if len(c.doc.problems) == 0 {
		if _, err := c.Routes(LargestBody); err != nil {
			c.doc.problems = append(c.doc.problems, err)
		}
	}
}

func (c *Config) checkSource(name string, s *Source) {
	key := func(field string) []string { return []string{"sources", name, field} }
	if !validName.MatchString(name) {
		c.doc.fail([]string{"sources", name}, "a name has 1 to 64 letters, digits, '-' and '_'")
	}
	description, valid := c.describe(s.Sender, key("sender"))
	if !valid {
		return
	}
	c.checkPaths(name, s, description.Needs().SecretPath)
	c.oneOf(s.OnConflict, []Word{"record", "reject", "ignore"}, key("on_conflict")...)
	c.oneOf(s.OrderBy, []Word{"sequence", "time"}, key("order_by")...)
	if s.Tolerance == 0 && c.doc.has(key("tolerance")...) {
		c.doc.fail(key("tolerance"), "must be more than 0")
	}
	if s.Merchant = strings.TrimSpace(s.Merchant); s.Merchant == "" && c.doc.has(key("merchant")...) {
		c.doc.fail(key("merchant"), "is empty; give your account's id at the sender")
	}

	s.config = senders.Config{
		Name: name, Sender: description, Secrets: s.Secrets, PublicKeys: s.PublicKeys, JWKSURL: s.JWKSURL,
		Merchant: s.Merchant, Environment: s.Environment, PublicURL: s.PublicURL,
		Tolerance: time.Duration(s.Tolerance), MaxBody: int(s.MaxBody), OnConflict: senders.ConflictPolicy(s.OnConflict),
		JWKSRefresh: time.Duration(s.JWKSRefresh), VerifyToken: s.VerifyToken,
		OrderByTime: s.OrderBy == "time", OrderBySequence: s.OrderBy == "sequence",
	}
	for _, path := range s.PublicKeyFiles {
		s.config.PublicKeys = append(s.config.PublicKeys, c.readSecret(path, key("public_key_files")))
	}
	for _, secret := range s.Secrets {
		c.checkSecret(secret, key("secrets"))
	}
	for _, path := range s.SecretFiles {
		secret := c.readSecret(path, key("secret_files"))
		c.checkSecret(secret, key("secret_files"))
		s.config.Secrets = append(s.config.Secrets, secret)
	}
	c.refuseStandIn(s.VerifyToken, key("verify_token"))
	if unexpanded.MatchString(s.Merchant) {
		c.doc.warn(key("merchant"), `looks like a variable that was not filled in, so no event would be for it; write it as "${NAME}"`)
	}
	if s.TestKeyFile != "" {
		s.config.TestKey = c.readSecret(s.TestKeyFile, key("test_key_file"))
	}
}

// readSecret returns a file's text without the white space around it.
func (c *Config) readSecret(path string, key []string) string {
	text, err := textfile.Read(c.resolve(path), maxSecretFile)
	if text = strings.TrimSpace(text); err != nil {
		c.doc.fail(key, "%v", err)
	} else if text == "" {
		c.doc.fail(key, "%s is empty; put the secret in it", path)
	}
	return text
}

// NewSource returns a source that takes no body over storeLimit: the sender's
// default shrinks to fit, and a max_body that does not fit is an error.
func (c *Config) NewSource(name string, storeLimit int) (*senders.Source, error) {
	s, known := c.Sources[name]
	if !known {
		return nil, fmt.Errorf("%s has no source %q; use %s", c.doc.path, name, choices(c.SourceNames()))
	}
	if int64(s.MaxBody) > int64(storeLimit) {
		return nil, c.doc.problem([]string{"sources", name, "max_body"},
			"the store takes at most %s; lower it, or raise max_payload on an external NATS server", humanize.IBytes(uint64(storeLimit)))
	}
	config := s.config
	source, err := senders.NewSource(config)
	if err == nil && source.MaxBody() > storeLimit {
		config.MaxBody = storeLimit
		source, err = senders.NewSource(config)
	}
	if bad, ok := errors.AsType[*senders.ConfigError](err); ok {
		key := []string{"sources", name, bad.Field}
		if files := strings.TrimSuffix(bad.Field, "s") + "_files"; !c.doc.has(key...) && c.doc.has("sources", name, files) {
			key[2] = files
		}
		return nil, c.doc.problem(key, "%s", bad.Problem)
	}
	return source, err
}
